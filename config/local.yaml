# A model on your own server, which must parse tool calls. Start one of these, and keep it off the GPU that measures:
#   vllm serve MODEL --served-model-name local --enable-auto-tool-choice --tool-call-parser PARSER
#   llama-server -m MODEL.gguf --port 8000 -c 65536 --jinja
name: local
problems: [problems/level1]
models:
  - name: local
    model: local
    base_url: http://127.0.0.1:8000/v1
    max_output_tokens: 8000
    max_concurrent: 4
    parameters: {temperature: 0.6}
    prices: {input: 0, output: 0}
variants:
  - {name: agent, tools: default, max_turns: 12, score_last_passing: true}
