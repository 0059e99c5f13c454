"""Reading the benchmark sets, and downloading them from a server on this machine."""

import hashlib
import io
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fewlabel.data import download, samples, sources
from fewlabel.data.catalogue import Dataset
from fewlabel.data.splits import draw_labels
from fewlabel.errors import FewlabelError


@given(st.integers(0, 1000), st.integers(1, 8), st.integers(0, 5))
def test_a_draw_is_a_balanced_partition(seed, per_class, held):
    labels = np.repeat([0, 1, 2], [13, 40, 20])
    labelled, validation, unlabelled = draw_labels(labels, list("abc"), per_class, seed, held)
    assert sorted([*labelled, *validation, *unlabelled]) == list(range(73))
    assert np.bincount(labels[labelled]).tolist() == [per_class] * 3
    assert np.bincount(labels[validation], minlength=3).tolist() == [held] * 3
    assert set(labelled) < set(draw_labels(labels, list("abc"), per_class + 1, seed)[0])


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe not what it should be"])
@pytest.mark.parametrize(
    "file", ["text/sst2/train.parquet", "text/sst2/classes.txt", "images/MNIST/raw/t10k-images-idx3-ubyte.gz"]
)
def test_a_missing_or_damaged_file_is_named(data, file, content):
    (data / file).unlink() if content is None else (data / file).write_bytes(content)
    with pytest.raises(FewlabelError, match=f"{file} is {'missing' if content is None else 'damaged'}"):
        sources.fingerprint("sst2" if "sst2" in file else "mnist")


def test_labels_must_name_a_class(data, reviews):
    reviews(10).assign(label=2).to_parquet(data / "text/sst2/test.parquet")
    with pytest.raises(FewlabelError, match="a label from 0 to 1"):
        sources.load("sst2")


def test_the_fingerprint_follows_the_content_not_the_file(data, reviews):
    before = sources.fingerprint("sst2")
    (data / "text/sst2/classes.txt").write_bytes(b"\xef\xbb\xbfnegative \r\npositive\r\n\r\n")
    reviews(120).to_parquet(data / "text/sst2/train.parquet", compression="gzip")
    assert sources.fingerprint("sst2") == before
    assert sources.load("sst2").classes == ["negative", "positive"]
    reviews(120, seed=9).to_parquet(data / "text/sst2/train.parquet")
    assert sources.fingerprint("sst2") != before


def test_cifar_sheets_are_read_row_by_row(data):
    folder, images = data / "images/cifar10", np.random.RandomState(0).randint(0, 256, (4, 32, 32, 3), np.uint8)
    folder.mkdir()
    for name in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
        Image.fromarray(np.vstack([np.hstack(images[:2]), np.hstack(images[2:])])).save(
            folder / f"{name}.webp", lossless=True
        )
    (folder / "train_labels.txt").write_text("1\n" * 20)
    (folder / "test_labels.txt").write_text("2\n" * 4)
    assert np.array_equal(sources.load("cifar10").test, images.transpose(0, 3, 1, 2))


def test_nothing_is_downloaded_in_place_of_the_users_folder(data):
    with pytest.raises(FewlabelError, match="no folder .*text/imdb"):
        sources.load("imdb")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A dict of paths to bytes, which a local server offers in place of every host."""
    import torchvision

    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path, b"")
            if isinstance(body, list):  # one answer for each try
                body = body.pop(0)
            self.send_response(200 if self.path in files else 404)
            self.send_header("Content-Length", str(len(body) + 9 * body.endswith(b"CUT")))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())  # these two as the Hub sends them
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", address)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr(download, "GITHUB", address)
    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [f"{address}/mnist/"])
    yield files
    server.shutdown()
    server.server_close()


def parquet(**columns):
    buffer = io.BytesIO()
    pd.DataFrame(columns).to_parquet(buffer)
    return buffer.getvalue()


def test_a_hub_download_joins_titles_and_drops_test_texts(served):
    path = f"/datasets/fancyzhx/dbpedia_14/resolve/{download.REVISIONS['dbpedia_14']}/dbpedia_14/"
    path += "{}-00000-of-00001.parquet"
    served[path.format("train")] = parquet(
        title=["A", "B", "b", "C"], content=[" x", " y", "Y!", " z"], label=[0, 1, 1, 13]
    )
    served[path.format("test")] = parquet(title=["C"], content=["z."], label=[13])
    found = sources.load("dbpedia_14")
    assert sorted(zip(found.train, found.train_labels, strict=True)) == [("A x", 0), ("B y", 1)]
    assert (found.test, found.classes[13]) == (["C z."], "WrittenWork")


def test_the_other_text_downloads(served):
    for split in ("train", "test"):
        served[f"/datasets/SetFit/sst2/resolve/{download.REVISIONS['sst2']}/{split}.jsonl"] = (
            f'{{"text": "{split}", "label": 1}}\n'.encode()
        )
    for mood in ("negative", "positive"):
        served[f"/{download.AMAZON}/review_{mood}"] = "".join(f"{mood} {i}\n" for i in range(6)).encode()
    assert sources.load("sst2").test == ["test"]
    amazon = sources.load("amazon_electronics")
    assert (len(amazon.train), len(amazon.test)) == (8, 4)
    assert [text.split()[0] for text in amazon.train] == [amazon.classes[label] for label in amazon.train_labels]


def test_an_image_download(served, idx_files, monkeypatch):
    served.update({f"/mnist/{name}": content for name, content in idx_files.items()})
    resources = [(name, hashlib.md5(content).hexdigest()) for name, content in idx_files.items()]
    monkeypatch.setattr("torchvision.datasets.MNIST.resources", resources)
    assert sources.load("mnist").train.shape == (400, 1, 28, 28)


@pytest.mark.parametrize("answer", [None, b"one review\nCUT"])
def test_a_failed_download_leaves_nothing(served, answer):
    if answer:
        served.update({f"/{download.AMAZON}/review_{mood}": answer for mood in ("negative", "positive")})
    with pytest.raises(
        FewlabelError, match="Cannot download amazon_electronics.*FEWLABEL_DATA/text/amazon_electronics"
    ):
        sources.load("amazon_electronics")
    assert not sources.is_here("amazon_electronics")


def test_a_transfer_that_breaks_off_is_tried_again(served):
    for mood in ("negative", "positive"):
        served[f"/{download.AMAZON}/review_{mood}"] = [b"CUT", "".join(f"{mood} {i}\n" for i in range(6)).encode()]
    assert len(sources.load("amazon_electronics").train) == 8


OURS = ["a film ( of sorts ) .", "fish &amp; chips , 2\\/3 done", "a caf\u00e9 [ sic ]", "do n't go", "the end"]
HUBS = [
    "a film -lrb- of sorts -rrb- .",
    "Fish & chips, 2/3 done",
    "a caf\u00c3\u00a9 -LSB- sic -RSB-",
    "don't go",
    "the  end",
]


@pytest.fixture
def our_rows(monkeypatch):
    """Our sample of SST-2 is four training texts and one test text."""
    ours = Dataset(["negative", "positive"], OURS[:4], np.array([0, 1, 0, 1]), OURS[4:], np.array([1]))
    stored = {"train": samples.checksums(OURS[:4], ours.train_labels), "test": samples.checksums(OURS[4:], [1])}
    stored |= {"spelling": samples.spelling(ours), "fingerprint": "ours"}
    monkeypatch.setattr(samples, "_stored", lambda: {f"sst2.{name}": each for name, each in stored.items()})
    return ours


@pytest.mark.parametrize(("last_label", "matches"), [(1, True), (0, False)])
def test_a_download_matches_our_sample_however_it_is_spelt(served, our_rows, last_label, matches):
    train = pd.DataFrame({"text": ["not ours", *HUBS[3::-1]], "label": [0, last_label, 0, 1, 0]})
    for split, rows in {"train": train, "test": pd.DataFrame({"text": HUBS[4:], "label": [1]})}.items():
        path = f"/datasets/SetFit/sst2/resolve/{download.REVISIONS['sst2']}/{split}.jsonl"
        served[path] = rows.to_json(orient="records", lines=True).encode()
    assert (sources.fingerprint("sst2") == "ours") == matches
    assert OURS[0] in sources.load("sst2").train and len(sources.load("sst2").train) == (4 if matches else 5)


def test_a_readers_own_spelling_of_our_sample_is_another_data_set(our_rows):
    spaced, shouted = (replace(our_rows, test=[text]) for text in ("the \n end", "THE END!"))
    assert samples.sample_fingerprint("sst2", spaced, False) == "ours"
    assert samples.sample_fingerprint("sst2", shouted, False) is None
