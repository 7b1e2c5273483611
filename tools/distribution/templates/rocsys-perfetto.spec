# The files come finished, and stripping would change the library.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: rocsys-perfetto
Version: @{version}
Release: 1
Summary: @{summary}
License: MIT
Packager: @{authors}
Prefix: /usr
AutoReqProv: no
Requires: libc.so.6(GLIBC_@{glibc})(64bit), libgcc_s.so.1()(64bit)
Provides: @{soname}()(64bit)

%description
@{runtime}

%package devel
Summary: @{summary}
Prefix: /usr
AutoReqProv: no
Requires: %{name} = %{version}-%{release}
Provides: pkgconfig(%{name}) = %{version}, cmake(%{name}) = %{version}

%description devel
@{development}

%files
/usr/bin/*
/usr/lib64/*.so.*
/usr/share/%{name}
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/man/man1/*
%license /usr/share/licenses/%{name}

%files devel
/usr/include/*
/usr/lib64/*.so
/usr/lib64/cmake/%{name}
/usr/lib64/pkgconfig/*
%license /usr/share/licenses/%{name}-devel
