"""The array namespace, a file for each family of functions. `tenvoy` gathers their `__all__`."""
