"""The SpeechLLM pipeline beside the usual way, on the real whisper-tiny and SmolLM2-135M-Instruct.

    python benchmarks/speechllm.py [collate] [index] [epoch] [--every N] [--lora-rank N]

The usual way is `librosa.load`, `WhisperFeatureExtractor` on padded audio, and a padded step with all logits.
"""

import argparse
import ctypes
import json
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

import librosa
import psutil
import soundfile
import torch
import torch.nn.functional as F
from measure import CORES, describe_machine, print_table, seconds
from support import SHARED
from threadpoolctl import threadpool_limits
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperModel

import auricle
from auricle.corpus.exporters.speechllm import LOCATOR, user_turn
from auricle.speechllm import AudioTextDataset, Collator, SpeechLLM, TokenBudgetSampler, check

LLM, WHISPER, PLACEHOLDER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", "<empty_output>"
ROWS = 8  # in a batch


def row_for(path):
    text = path.with_suffix(".txt").read_text(encoding="utf-8").strip()
    return {"audios": [{"audio_filepath": str(path)}], "messages": [user_turn(None)], "target": text}


def dataset_of(paths, manifest):
    manifest.write_text("".join(json.dumps(row_for(path)) + "\n" for path in paths))
    return AudioTextDataset(manifest, "")


def shuffled_batches(dataset):
    order = random.Random(0).sample(range(len(dataset)), len(dataset))
    return [order[start : start + ROWS] for start in range(0, len(order), ROWS)]


class UsualCollator:
    def __init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained(LLM, padding_side="left")
        self.extractor = WhisperFeatureExtractor.from_pretrained(WHISPER)

    def __call__(self, rows):
        waves = [librosa.load(row["audios"][0]["audio_filepath"], sr=16_000)[0] for row in rows]
        features = self.extractor(waves, sampling_rate=16_000, return_tensors="pt").input_features
        texts = [
            self.tokenizer.apply_chat_template(row["messages"], tokenize=False, add_generation_prompt=True)
            for row in rows
        ]
        slots = [-(-len(wave) // 640) for wave in waves]
        prompts = self.tokenizer([text.replace(LOCATOR, PLACEHOLDER * n) for text, n in zip(texts, slots, strict=True)])
        answers = self.tokenizer([row["target"] + self.tokenizer.eos_token for row in rows]).input_ids
        joined = [prompt + answer for prompt, answer in zip(prompts.input_ids, answers, strict=True)]
        batch = self.tokenizer.pad({"input_ids": joined}, return_tensors="pt")
        labels = torch.full_like(batch.input_ids, -100)
        for own, answer in zip(labels, answers, strict=True):
            own[-len(answer) :] = torch.tensor(answer)
        return {**batch, "labels": labels, "input_features": features, "audio_lengths": slots}


def collating(dataset, corpus):
    usual = UsualCollator()
    tokenizer = AutoTokenizer.from_pretrained(LLM, padding_side="left")
    ways = {
        "the usual way": usual,
        "from files": Collator(tokenizer, 80, placeholder_token=PLACEHOLDER),
        "mels from a corpus": Collator(
            tokenizer, 80, placeholder_token=PLACEHOLDER, corpus=corpus, column="whisper_mel"
        ),
        "states from a corpus": Collator(tokenizer, 80, placeholder_token=PLACEHOLDER, corpus=corpus, column="whisper"),
    }
    batches, rates = shuffled_batches(dataset), []
    first = [dataset[index] for index in batches[0]]
    for name, collator in ways.items():
        assert torch.equal(collator(first)["labels"], usual(first)["labels"])

        def work(collator=collator):
            for batch in batches:
                collator([dataset[index] for index in batch])

        with threadpool_limits(1):
            rates.append(len(dataset) / seconds(work, 5))
        yield name, f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.1f}x"


def private_megabytes():
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be used again, unseen
    return psutil.Process().memory_full_info().uss / 1e6


def read_spread(dataset, answers):
    before = private_megabytes()
    for index in range(0, len(dataset), 100):
        dataset[index]
    answers.put(private_megabytes() - before)


def indexing(row, manifest):
    line = json.dumps(row) + "\n"
    for count, ratio in [(10**6, 1), (10**6, 1.3), (10**7, 1)]:
        with manifest.open("w") as file:
            file.writelines(line * 1000 for _ in range(count // 1000))
        before, start = private_megabytes(), time.perf_counter()
        dataset = AudioTextDataset(manifest, "", [ratio])
        elapsed, held = time.perf_counter() - start, private_megabytes() - before
        context = multiprocessing.get_context("fork")
        answers = context.SimpleQueue()
        worker = context.Process(target=read_spread, args=(dataset, answers))
        worker.start()
        worker.join()
        yield f"{count:,}", ratio, f"{elapsed:.2f}", f"{held:.0f}", f"{answers.get():.0f}"
        del dataset


def usual_epoch(model, dataset):
    """The padded rows go through the LLM two at a time, which bounds memory."""
    collator, encoder = UsualCollator(), WhisperModel.from_pretrained(WHISPER).encoder
    placeholder = collator.tokenizer.convert_tokens_to_ids(PLACEHOLDER)

    def step(indexes):
        batch = collator([dataset[index] for index in indexes])
        tokens, total = int((batch["labels"] != -100).sum()), 0.0
        with torch.no_grad():
            states = encoder(batch["input_features"]).last_hidden_state
        for pair in (slice(start, start + 2) for start in range(0, len(indexes), 2)):
            ids, vectors = batch["input_ids"][pair], model.connector(states[pair])
            embeds = model.llm.get_input_embeddings()(ids)
            lengths = batch["audio_lengths"][pair]
            embeds[ids == placeholder] = torch.cat([own[:n] for own, n in zip(vectors, lengths, strict=True)])
            logits = model.llm(
                inputs_embeds=embeds, attention_mask=batch["attention_mask"][pair], use_cache=False
            ).logits
            following = F.pad(batch["labels"][pair, 1:], (0, 1), value=-100)
            loss = F.cross_entropy(logits.flatten(0, 1), following.flatten(), reduction="sum")
            (loss / tokens).backward()
            total += loss.item()
        return total, tokens

    return timed_epoch(model, lambda: shuffled_batches(dataset), step)


def own_epoch(model, dataset, **options):
    collator = model.collator(**options)

    def step(indexes):
        output = model(**collator([dataset[index] for index in indexes]))
        output.loss.backward()
        return output.token_losses.sum().item(), len(output.token_losses)

    return timed_epoch(model, lambda: TokenBudgetSampler(dataset, check(dataset, collator).lengths, None, ROWS), step)


def timed_epoch(model, plan, step):
    """Seconds, and the loss for a token. At a learning rate of 0 that does not depend on how rows are batched."""
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=0)
    start, results = time.perf_counter(), []
    for indexes in plan():
        results.append(step(indexes))
        optimizer.step()
        optimizer.zero_grad()
    return time.perf_counter() - start, sum(loss for loss, _ in results) / sum(tokens for _, tokens in results)


def padding(dataset, model):
    lengths = check(dataset, model.collator()).lengths
    return 1 - lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in shuffled_batches(dataset))


def epoch(dataset, whole, corpus, lora_rank):
    torch.manual_seed(0)
    torch.set_num_threads(CORES)
    model = SpeechLLM(llm_id=LLM, encoder_id=WHISPER, lora_rank=lora_rank, lora_dropout=0, dtype="float32")
    model(**model.collator()([dataset[0]])).loss.backward()  # which brings the weights into memory
    print(f"An epoch on {len(dataset)} of the {len(whole)} clips, in f32 on {CORES} cores. Padding is", end=" ")
    print(f"{padding(dataset, model):.0%} of the usual batches here, and {padding(whole, model):.0%} on all clips.\n")
    ways = {
        "the usual way": lambda: usual_epoch(model, dataset),
        "from files": lambda: own_epoch(model, dataset),
        "states from a corpus": lambda: own_epoch(model, dataset, corpus=corpus, column="whisper"),
    }

    def results():
        times = []
        for name, way in ways.items():
            elapsed, loss = way()
            times.append(elapsed)
            yield name, f"{elapsed:.1f}", f"{times[0] / elapsed:.1f}x", f"{loss:.5f}"

    print_table(["Epoch", "Seconds", "Speed", "Loss"], results())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["collate", "index", "epoch"])
    parser.add_argument("--every", type=int, default=1, help="train on every Nth clip, in order of length")
    parser.add_argument("--lora-rank", type=int, default=0)
    options = parser.parse_args()
    describe_machine()
    durations = {path: soundfile.info(path).duration for path in (SHARED / "audio" / "speech").glob("*.flac")}
    paths = sorted((path for path in durations if durations[path] <= 30), key=lambda path: (durations[path], path))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole, corpus = dataset_of(paths, folder / "whole.jsonl"), folder / "corpus"
        if {"collate", "epoch"} & set(options.parts):
            made = auricle.encode(paths, corpus, to=[f"whisper={WHISPER}", f"whisper-mel={WHISPER}"])
            print(f"Encoding the corpus of {made.rows} clips ({made.hours * 60:.1f} min) took {made.seconds:.1f} s.\n")
        if "collate" in options.parts:
            torch.set_num_threads(1)
            print_table(["Collating, one core", "Clips a second", "Speed"], collating(whole, corpus))
        if "index" in options.parts:
            header = ["Rows", "Ratio", "Seconds to index", "MB held", "MB more in a worker that reads them"]
            print_table(header, indexing(row_for(paths[0]), folder / "large.jsonl"))
        if "epoch" in options.parts:
            some = dataset_of(paths[options.every // 2 :: options.every], folder / "some.jsonl")
            epoch(some, whole, corpus, options.lora_rank)


if __name__ == "__main__":
    main()
