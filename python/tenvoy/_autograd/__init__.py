"""Reverse-mode gradients. The tape and its rules load when gradients are first used."""
