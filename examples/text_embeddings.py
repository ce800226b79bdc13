"""Add a column of embeddings to a catalogue, from the text of its other columns.

    pip install huggingface_hub onnxruntime polars "tokenizers>=1"
    python examples/text_embeddings.py movies.csv movies.parquet title genres
    graphcf train ratings.csv --catalog movies.parquet

The model, all-MiniLM-L6-v2, is 90 MB, reads English, and is downloaded on the first run.
"""

import argparse

import numpy as np
import onnxruntime
import polars as pl
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL, BATCH = "Xenova/all-MiniLM-L6-v2", 64


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session, vectors = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    for start in range(0, len(texts), BATCH):
        some = texts[start : start + BATCH]
        batch = tokenizer.encode_batch(some, padding=Padding(), truncation=Truncation(256))
        ids, mask = (np.int64([getattr(e, n) for e in batch]) for n in ("ids", "attention_mask"))
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = session.run(None, inputs)[0]
        vectors.append((tokens * mask[..., None]).sum(1) / mask.sum(1, keepdims=True))
    return np.concatenate(vectors, dtype=np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("catalog", help="a CSV file")
    parser.add_argument("out", help="the Parquet file to write")
    parser.add_argument("columns", nargs="+", help="the columns whose text describes an item")
    given = parser.parse_args()
    catalog = pl.read_csv(given.catalog, infer_schema=False)  # ids keep their leading zeros
    texts = catalog.select(pl.concat_str(given.columns, separator=". ", ignore_nulls=True))
    embeddings = pl.Series("embedding", embed(texts.to_series().to_list()))
    catalog.with_columns(embeddings).write_parquet(given.out)
