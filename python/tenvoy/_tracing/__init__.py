"""Records ops as a program, which the engine compiles and the ONNX writer reads."""
