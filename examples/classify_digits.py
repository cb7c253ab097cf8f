"""Reads handwritten digits with a small trained model, on each device. `make demo`."""

import time
from pathlib import Path

import numpy as np

import tenvoy as tv

# 8 x 8 pixels, from blank to full ink, which is 16.
INK = " .+#"
DRAWINGS = """
|  +##.  |   .#+  | .###.  |    #.  | .##### |  ##### |
| .#++#. |   +##  | +#.##  |   +#   | +#     |     +# |
| +#  ++ |  +###  | .  +#  |  .#+ . | +###+  |     #+ |
| +#  .# |  .+##  |   .#+  |  ## +# | .+.+#. |  +####+|
| +#  .# |    ##  |  .#+   | +##+## |     #+ |  .+#+. |
| .#  ++ |    ##  |  ##    | .+###+ |     #+ |   +#   |
|  #++#. |    ##. | +###++ |    #+  |  #++#. |   #+   |
|  .##.  |    +#+ | .#####.|   .#.  |  +##.  |  +#    |
"""

pixels = np.array([INK.index(mark) for mark in DRAWINGS if mark in INK], np.float32) * 16 / 3
images = pixels.reshape(8, 6, 8).transpose(1, 0, 2).reshape(6, 64)

print(DRAWINGS)
for device in [device.name for device in tv.devices()]:
    model = tv.load(Path(__file__).with_name("digits.onnx"), device=device)
    [scores] = model.predict([images]).values()
    start = time.perf_counter()
    for _ in range(1000):
        model.predict([images])
    microseconds = (time.perf_counter() - start) * 1e3
    print(f"{device:<6} reads {scores.argmax(axis=1)} in {microseconds:.1f} µs")
