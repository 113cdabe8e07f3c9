"""Steps that turn streams into features and kernels."""
