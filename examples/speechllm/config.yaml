# Memorises the six clips of examples/clips on a CPU. README.md beside this file has the commands.
llm_id: HuggingFaceTB/SmolLM2-135M-Instruct
encoder_id: openai/whisper-tiny
n_downsample: 5
lora_rank: 0 # only the projector learns

train_manifest: demo/speechllm/train.jsonl
corpus: demo/speechllm/corpus
batch_size: 6
num_workers: 0

lr: 1e-3
warmup_steps: 0
max_epochs: 50
log_every_n_steps: 5
exp_dir: demo/speechllm/run
