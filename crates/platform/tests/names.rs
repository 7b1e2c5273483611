use rocsys_platform::names::{LONGEST_LABEL, short_kernel_name};

/// Shortens on the stack that the function asks for, and checks the label's length.
fn label(symbol: &str) -> String {
    let symbol = symbol.to_string();
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let label = thread
        .spawn(move || short_kernel_name(&symbol))
        .unwrap()
        .join()
        .unwrap();
    assert!(label.chars().count() <= LONGEST_LABEL, "{label}");
    label
}

/// Clang's symbols for kernels in the style of PyTorch and vLLM, and their labels.
const TEMPLATES: &[(&str, &str)] = &[
    (
        "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIP\
             cLm3EEEEviT0_T1_",
        "vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, array<char*, 3>>",
    ),
    (
        "_ZN2at6native29vectorized_elementwise_kernelILi4EZZZNS0_23direct_copy_kernel_cudaERN\
             S_18TensorIteratorBaseEENKUlvE_clEvENKUlvE0_clEvEUlN3c104HalfEE_St5arrayIPcLm3EEEEvi\
             T0_T1_",
        "vectorized_elementwise_kernel<4, direct_copy_kernel_cuda::λ1::λ2::λ1(Half), array<char*, 3>>",
    ),
    (
        "_ZN2at6native18elementwise_kernelILi128ELi4EZNS0_22gpu_kernel_impl_nocastINS0_15CUDA\
             Functor_addIfEEEEvRNS_18TensorIteratorBaseERKT_EUliE_EEviT1_",
        "elementwise_kernel<128, 4, gpu_kernel_impl_nocast<CUDAFunctor_add<float>>::λ1(int)>",
    ),
    (
        "_ZN4vllm18act_and_mul_kernelIN3c104HalfETnPFT_RKS3_EXadL_ZNS_11silu_kernelIS2_EES3_S\
             5_EELb1EEEvPS3_PS4_i",
        "act_and_mul_kernel<Half, &silu_kernel<Half>, true>",
    ),
    (
        "_ZN4vllm25fused_add_rms_norm_kernelIN3c104HalfELi8EEENSt9enable_ifIXaagtT0_Li0Esr3st\
             dE10is_class_vIT_EEvE4typeEPS4_",
        "vllm::fused_add_rms_norm_kernel<c10::Half, 8>",
    ),
    (
        "_ZN4vllm2tnIDF16_DF16bLi3ETnNSt9enable_ifIXgtT1_Li0EEiE4typeELi0EEEvPT_PT0_",
        "vllm::tn<_Float16, std::bfloat16_t, 3, 0>",
    ),
    ("_ZN4vllm2avITnDaLj3EJEEEvDpT0_", "vllm::av<3>"),
];

#[test]
fn a_plain_name_loses_only_its_parameters() {
    for (symbol, expected) in [
        ("_Z5saxpyifPKfPf.kd", "saxpy"),
        ("_ZN4demo5scaleIfEEvPT_", "demo::scale<float>"),
        ("_ZN12_GLOBAL__N_14fillEi.intern.5a0c.kd", "fill"),
        ("__amd_rocclr_copyBuffer.kd", "__amd_rocclr_copyBuffer"),
        ("f", "f"),
        ("_Zero", "_Zero"),
        ("", ""),
    ] {
        assert_eq!(label(symbol), expected);
    }
    let tensile = format!("Cijk_Alik_Bljk{}", "_MT256x224".repeat(40));
    assert_eq!(short_kernel_name(&tensile), tensile);
}

#[test]
fn a_template_keeps_what_tells_it_from_its_siblings() {
    for (symbol, expected) in TEMPLATES {
        assert_eq!(label(symbol), *expected);
    }
}

#[test]
fn a_long_name_keeps_its_classes() {
    let symbol = "_ZN13some_physics_6detail22parallel_launch_kernelIN3app5Force7FunctorEEEvT_";
    assert_eq!(label(symbol), "parallel_launch_kernel<Force::Functor>");
}

#[test]
fn among_thousands_of_numbers_the_names_remain() {
    let gemm = |tile: u32| {
        let numbers = "Li256E".repeat(1000);
        label(&format!(
            "_ZN2ck4gemmINS_4GridI{numbers}Li{tile}E{numbers}NS_7SigmoidEEEEEvv"
        ))
    };
    let (first, second) = (gemm(64), gemm(32));
    assert!(first.starts_with("gemm<Grid<256, 256, "), "{first}");
    assert!(first.contains("256, …, Sigmoid>> #"), "{first}");
    assert_ne!(first, second);
}

#[test]
fn depth_is_bounded() {
    let nested = |depth| {
        format!(
            "_Z6kernelI{}i{}Evv",
            "4WrapI".repeat(depth),
            "E".repeat(depth)
        )
    };
    let deepest = if cfg!(debug_assertions) { 15 } else { 60 };
    assert!(label(&nested(deepest)).starts_with("kernel<Wrap<Wrap<"));
    assert!(label(&nested(100_000)).starts_with("_Z6kernelI4WrapI"));
    // Nested expressions take the most stack.
    assert!(label(&format!("_Z1kIX{}Li1EEEvv", "ng".repeat(100_000))).starts_with("_Z1k"));
    assert!(label(&format!("_Z6kernelI{}iEvv", "P".repeat(100_000))).starts_with("_Z6kernel"));
}

#[test]
fn a_name_that_doubles_with_each_argument_is_bounded() {
    let pairs = ('1'..='9')
        .chain('A'..='Z')
        .map(|id| format!("S0_IS{id}_S{id}_E"));
    let symbol = format!("_Z6kernelI4PairIiiE{}Evv", pairs.collect::<String>());
    assert!(label(&symbol).starts_with("kernel<Pair<int, int>, Pair<"));
}

#[test]
fn a_name_too_long_for_any_argument_is_cut() {
    let label = label(&format!("_Z300{}v", "k".repeat(300)));
    assert!(
        label.starts_with("kkk") && label.contains("k… #"),
        "{label}"
    );
}

#[test]
fn a_cut_off_symbol_still_gets_a_label() {
    for (symbol, _) in TEMPLATES {
        for length in 1..symbol.len() {
            assert_ne!(label(&symbol[..length]), "");
        }
    }
}
