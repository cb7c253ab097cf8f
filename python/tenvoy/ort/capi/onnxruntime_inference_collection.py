"""Where onnxruntime defines its session, and from where some programs import it."""

from .._binding import IOBinding, OrtValue
from .._session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]

Session = InferenceSession
