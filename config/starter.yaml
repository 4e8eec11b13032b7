# A sweep: every model, on every problem, under every variant. As it stands it needs no API key and no GPU.
#
#   kernelsweep doctor sweep.yaml            checks this machine, and each endpoint
#   kernelsweep run sweep.yaml --estimate    counts the runs, and bounds their cost
#   kernelsweep run sweep.yaml               runs what is missing; add --slurm on a cluster

name: first          # everything lands in results/first/
device: auto         # cuda where there is a GPU, otherwise cpu
samples: 1           # runs per model, variant and problem

# Files, folders and globs, from the working directory. `builtin:` starts at the files that come with
# kernelsweep: builtin:problems is the whole suite.
problems:
  - builtin:problems/level1/rms_norm.py
  - builtin:problems/level2/bias_swiglu.py

models:
  # A folder of finished kernels, each named after its problem.
  - {name: examples, kernels: "builtin:examples"}
  # An LLM, whose key is in OPENAI_API_KEY. Look its prices up, in US dollars per million tokens.
  # - {name: gpt, api: responses, model: gpt-5.5, max_output_tokens: 32000, prices: {input: 5, output: 30}}
  # Any server that speaks Chat Completions.
  # - {name: local, model: qwen, base_url: "http://127.0.0.1:8000/v1"}

variants:
  # An agent with tools, checked on other sizes in each trial.
  - {name: agent, shapes: jitter, tools: default, max_turns: 12}
  # One reply, checked on the problem's own sizes.
  # - {name: one-shot, shapes: fixed, tools: none}

# With `prices` and `max_output_tokens` for each LLM, `max_cost_usd: 50` caps what the sweep spends.
