"""Prints the SIMD levels that this machine has below its best."""

from tenvoy._hosts import open_engine

engine = open_engine("native")
print(*engine.to_json(engine.run("engine_info")[0])["simd_levels"][1:])
