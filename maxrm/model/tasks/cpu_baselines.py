"""The variables that keep common libraries to the features of a CPU baseline."""

from maxrm.model.cpus import BASELINES

# glibc also saves registers with the best instruction that it knows of, so XSAVE and XSAVEC count.
_GLIBC_ABOVE_V4 = "glibc.cpu.hwcaps=-RTM,-FMA4"
_GLIBC_ABOVE_V3 = f"{_GLIBC_ABOVE_V4},-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-XSAVEC"
_GLIBC_ABOVE_V2 = (
    f"{_GLIBC_ABOVE_V3},-AVX,-AVX2,-FMA,-BMI1,-BMI2,-LZCNT,-MOVBE,-XSAVE,-OSXSAVE,"
    "-AVX_Fast_Unaligned_Load"
)
# NumPy 2.4 has new names for these groups. Each release passes over the names that it lacks,
# and some warn of them, "During parsing environment variable".
_NO_NUMPY_WARNING = "ignore:During::importlib._bootstrap,ignore:During::_frozen_importlib"
_NUMPY_ABOVE_V4 = "AVX512_CLX,AVX512_CNL,AVX512_ICL,AVX512_SPR"
_NUMPY_ABOVE_V3 = f"{_NUMPY_ABOVE_V4},X86_V4,AVX512F,AVX512CD,AVX512_KNL,AVX512_KNM,AVX512_SKX"
_NUMPY_ABOVE_V2 = f"{_NUMPY_ABOVE_V3},X86_V3,AVX,F16C,FMA3,AVX2"
# OpenSSL takes masks of CPUID's bits. The first hides AES, carry-less multiplication and RDRAND,
# which no level has. The second holds leaf 7, of which it keeps BMI, AVX2 and AVX-512 by level.
_OPENSSL_V2 = "~0x5e40180200000000:0"
_OPENSSL_V3 = "~0x4200080200000000:0x128"
_OPENSSL_V4 = "~0x4200080200000000:0xd0030128"

_TUNABLES = "GLIBC_TUNABLES"
# Each variable's values, in the order of BASELINES. The last three are for PyTorch and the like.
_VALUES = {
    _TUNABLES: (_GLIBC_ABOVE_V2, _GLIBC_ABOVE_V3, _GLIBC_ABOVE_V4),
    "NPY_DISABLE_CPU_FEATURES": (_NUMPY_ABOVE_V2, _NUMPY_ABOVE_V3, _NUMPY_ABOVE_V4),
    "PYTHONWARNINGS": (_NO_NUMPY_WARNING,) * 3,
    "OPENSSL_ia32cap": (_OPENSSL_V2, _OPENSSL_V3, _OPENSSL_V4),
    "OPENBLAS_CORETYPE": ("Nehalem", "Haswell", "SkylakeX"),
    "MKL_ENABLE_INSTRUCTIONS": ("SSE4_2", "AVX2", "AVX512"),
    "ONEDNN_MAX_CPU_ISA": ("SSE41", "AVX2", "AVX512_CORE"),
    "ATEN_CPU_CAPABILITY": ("default", "avx2", "avx512"),
}


def baseline_defaults(baseline: str) -> dict[str, str]:
    """The variables for a baseline, or none for "". The job's own values take their place."""
    if baseline not in BASELINES:
        return {}
    column = list(BASELINES).index(baseline)
    return {name: values[column] for name, values in _VALUES.items()}


def joined_tunables(baseline: str, environment: bytes, given: dict[str, str]) -> dict[str, str]:
    """glibc has one variable for all its settings, so the job's own must be joined to ours."""
    if not baseline:
        return {}
    inherited = (b"\0" + environment).partition(b"\0GLIBC_TUNABLES=")[2].partition(b"\0")[0]
    own = given.get(_TUNABLES, inherited.decode(errors="surrogateescape"))
    return {_TUNABLES: f"{baseline_defaults(baseline)[_TUNABLES]}:{own}"} if own else {}
