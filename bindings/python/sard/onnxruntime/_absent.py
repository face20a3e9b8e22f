"""What sard does not do. The names exist, as programs use them in annotations and isinstance."""

from collections.abc import Callable
from typing import NoReturn

from ._errors import refusal


def refusing(name: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise refusal(f"sard has no {name}. {remedy}")

    return refuse


def _absent(name: str, remedy: str, *factories: str) -> type:
    members = {key: staticmethod(refusing(name, remedy)) for key in ("__new__", *factories)}
    return type(name, (), {"__module__": __name__, **members})


MERGE_ADAPTER = "Merge the adapter into the model's weights."
ONLY_THE_CPU = "It runs on the CPU alone, so leave this out."
OPEN_THE_MODEL = "Give the .onnx file itself to InferenceSession."

SparseTensor = _absent(
    "SparseTensor", "Feed a dense array.", "sparse_coo_from_numpy", "sparse_csr_from_numpy"
)
LoraAdapter = _absent("LoraAdapter", MERGE_ADAPTER)
AdapterFormat = _absent("AdapterFormat", MERGE_ADAPTER, "read_adapter")
OrtSyncStream = _absent("OrtSyncStream", ONLY_THE_CPU)
OrtEpAssignedNode = _absent("OrtEpAssignedNode", ONLY_THE_CPU)
OrtEpAssignedSubgraph = _absent("OrtEpAssignedSubgraph", ONLY_THE_CPU)
ModelCompiler = _absent("ModelCompiler", OPEN_THE_MODEL)
OrtEpContextData = _absent("OrtEpContextData", OPEN_THE_MODEL)
OrtEpContextDataBuffer = _absent("OrtEpContextDataBuffer", OPEN_THE_MODEL)
OrtExternalInitializerInfo = _absent("OrtExternalInitializerInfo", OPEN_THE_MODEL)
ModelPackage = _absent("ModelPackage", OPEN_THE_MODEL, "open")
ModelPackageComponentContext = _absent("ModelPackageComponentContext", OPEN_THE_MODEL)
ModelPackageContext = _absent("ModelPackageContext", OPEN_THE_MODEL)
ModelPackageOptions = _absent("ModelPackageOptions", OPEN_THE_MODEL)

register_execution_provider_library = refusing("register_execution_provider_library", ONLY_THE_CPU)
unregister_execution_provider_library = refusing(
    "unregister_execution_provider_library", ONLY_THE_CPU
)
