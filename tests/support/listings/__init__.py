"""Every name of the APIs that tenvoy covers, with its tenvoy form and a check of its value.

The tests walk these tables, and `python -m support.listings.manual` writes the manual from them.
"""
