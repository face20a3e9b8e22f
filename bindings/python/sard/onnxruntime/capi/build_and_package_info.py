"""A build for a GPU would have `cuda_version` here."""

from sard.onnxruntime._environment import VERSION

package_name = "onnxruntime"
__version__ = VERSION
