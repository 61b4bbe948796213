"""The numpy embedder, against vectors from PyTorch and transformers. The JSON file says how they were made.

The reference cuts a long text as `Bert` does, at 256 tokens and with no closing token.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from innerpond_serving.engines.weights import checkpoint
from innerpond_serving.recall.bert import Bert

REFERENCE = json.loads(Path(__file__).with_name("embedder_vectors.json").read_bytes())
CASES = REFERENCE["cases"]
# For each component. `Bert` approximates GELU, which alone makes a difference of about 0.001.
TOLERANCE = 0.002


@pytest.fixture(scope="module")
def bert():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        return Bert(checkpoint(REFERENCE["model"]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_one_text_matches_the_reference(bert, case):
    [vector] = bert.embed([case["text"]])
    np.testing.assert_allclose(vector, case["vector"], rtol=0, atol=TOLERANCE)


def test_a_batch_matches_the_reference(bert):
    vectors = bert.embed([case["text"] for case in CASES])
    np.testing.assert_allclose(vectors, [case["vector"] for case in CASES], rtol=0, atol=TOLERANCE)
