"""Lets a test on any host consult a library that only CPython has."""


def oracle(function):
    return function
