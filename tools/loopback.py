"""What keeps RCCL and MPICH on this machine."""

from tools.packages import Conda

RCCL_ENV = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
# Simulated GPUs of different processes cannot map each other's memory.
SIMULATED_RCCL_ENV = {**RCCL_ENV, "NCCL_P2P_DISABLE": "1"}

# Unlike Open MPI's launcher, MPICH's can be kept on loopback.
MPICH = Conda("mpich", ["mpich=4.3"])
MPICH_OPTIONS = ("-launcher", "fork", "-iface", "lo")
MPICH_ENV = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
