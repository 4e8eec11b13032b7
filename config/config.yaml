# The default sweep: the example kernels on their problems. It needs no API key and no GPU.
# It is read only when no --configfile is given. README.md in this folder explains every key.
name: default
device: auto
problems:
  - problems/level1/pairwise_distance.py
  - problems/level1/rms_norm.py
  - problems/level2/bias_swiglu.py
  - problems/level2/contact_map.py
  - problems/level2/metropolis_hastings.py
  - problems/level2/triangle_update_incoming.py
models:
  - {name: examples, kernels: examples/}
  # A scripted example and no LLM: stored replies for one problem, answered by the live tools.
  - {name: scripted-example, replay: examples/replay/}
variants:
  - {name: popcorn, shapes: jitter}
