"""The rules that write operators as ONNX's coarse operators. Importing this package registers them."""
