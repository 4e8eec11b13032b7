# The default sweep: the example kernels on the bundled problems. It needs no API key and no GPU.
# It is read only when no --configfile is given. README.md in this folder explains every key.
name: default
device: auto
problems: [problems/]
models:
  - {name: examples, kernels: examples/}
  # A scripted example and no LLM: stored replies for one problem, answered by the live tools.
  - {name: scripted-example, replay: examples/replay/}
variants:
  - {name: popcorn, shapes: jitter}
