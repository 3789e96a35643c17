"""The real `datasets` and Hub client, against a stand-in that serves folders in this process."""

import hashlib
import json
import re
import socket
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from clbench import InputError
from clbench.data import read_rows
from clbench.extension.registry import build, load_curriculum

OLD, NEW = "a" * 40, "b" * 40
ROUTE = re.compile(
    r"/(?:api/)?datasets/(?P<repo>[^/]+/[^/]+)"
    r"(?:/(?P<verb>[\w-]+)/(?P<revision>[^/]+)/?(?P<path>.*))?"
)


class StandIn:
    """Serves hub/<commit>/<owner>/<name>."""

    def __init__(self, http):
        self.http, self.online, self.refs = http, True, {"main": NEW, "v1": OLD}

    def __call__(self, request):
        if not self.online:
            raise self.http.ConnectError("no route to host")
        route = ROUTE.fullmatch(request.url.path)
        if not route or not any(Path("hub").glob(f"*/{route['repo']}")):
            return self.refuse("RepoNotFound")
        commit = self.refs.get(route["revision"] or "main", route["revision"])
        root = Path("hub", commit, route["repo"])
        if not root.is_dir():
            return self.refuse("RevisionNotFound")
        if route["verb"] in (None, "revision"):
            return self.http.Response(200, json={"id": route["repo"], "sha": commit})
        path = root / route["path"]
        if route["verb"] == "paths-info":
            asked = [root / name for name in parse_qs(request.read().decode())["paths"]]
            return self.listing(root, filter(Path.exists, asked))
        if route["verb"] == "tree" and path.is_dir():
            deep = request.url.params.get("recursive", "").lower() == "true"
            return self.listing(root, path.glob("**/*" if deep else "*"))
        return self.file(request, path, commit) if path.is_file() else self.refuse("EntryNotFound")

    def refuse(self, code):
        return self.http.Response(404, headers={"X-Error-Code": code})

    def listing(self, root, paths):
        entries = [
            {
                "type": "file" if path.is_file() else "directory",
                "path": path.relative_to(root).as_posix(),
                "size": path.stat().st_size,
                "oid": "0" * 40,
            }
            for path in paths
        ]
        return self.http.Response(200, json=entries)

    def file(self, request, path, commit):
        content = path.read_bytes()
        tag = hashlib.sha1(content).hexdigest()
        headers = {"X-Repo-Commit": commit, "ETag": tag, "Content-Length": str(len(content))}
        body = content if request.method == "GET" else b""
        return self.http.Response(200, headers=headers, content=body)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    import datasets
    import huggingface_hub
    from huggingface_hub import constants
    from huggingface_hub.utils import _http

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_TOKEN_PATH"):
        monkeypatch.setattr(constants, name, str(tmp_path / name))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    for module in (constants, datasets.config):
        monkeypatch.setattr(module, "HF_HUB_OFFLINE", False)
    # Which HTTP library the client is built on depends on its version.
    http = sys.modules[type(huggingface_hub.get_session()).__module__.partition(".")[0]]
    stand_in = StandIn(http)
    huggingface_hub.set_client_factory(lambda: http.Client(transport=http.MockTransport(stand_in)))
    huggingface_hub.HfFileSystem.clear_instance_cache()
    yield stand_in
    huggingface_hub.set_client_factory(_http.default_client_factory)


def load(spec, data=None):
    return load_curriculum(build("benchmark", spec), data)


def sizes(curriculum):
    return [(len(level.train), len(level.test)) for level in curriculum.levels]


def card(repo, folders):
    configs = [
        {
            "config_name": name,
            "data_files": [{"split": s, "path": f"{folder}/{s}-*"} for s in ("train", "test")],
        }
        for name, folder in folders.items()
    ]
    Path(repo, "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")


@pytest.fixture
def gsm8k(hub, save):
    for commit, answer in ((OLD, 1), (NEW, 2)):
        repo = f"hub/{commit}/divelab/gsm8k"
        for split in ("train", "test"):
            cells = {"answer": float(answer), "solution": f"#### {answer}"}
            rows = [{"question": f"{split} {n}", "level": n} | cells for n in range(4)]
            save(f"{repo}/data/{split}-00000-of-00001.parquet", rows)
        card(repo, {"default": "data"})


@pytest.mark.usefixtures("gsm8k")
def test_a_revision_is_pinned_and_recorded():
    for spec, commit, answer in (("gsm8k", NEW, "2"), ("gsm8k:revision=v1", OLD, "1")):
        curriculum = load(spec)
        assert curriculum.source == {"hub": "divelab/gsm8k", "revision": commit}
        assert curriculum.levels[0].test[0].answer == answer
        assert curriculum.fingerprint == load("gsm8k", f"hub/{commit}/divelab/gsm8k").fingerprint
    with pytest.raises(InputError, match="has no revision 'v9'"):
        load("gsm8k:revision=v9")


@pytest.mark.usefixtures("gsm8k")
def test_without_a_network_only_a_finished_download_of_that_revision_is_used(hub):
    online = load("gsm8k")
    hub.online = False
    for spec in ("gsm8k", f"gsm8k:revision={NEW}"):
        assert (load(spec).fingerprint, load(spec).source) == (online.fingerprint, online.source)
    assert "cannot be reached" in load("gsm8k").notes[0]
    with pytest.raises(InputError, match=r"cannot be fetched from the Hub .* --data FOLDER"):
        load("gsm8k:revision=v1")
    next(Path("HF_HUB_CACHE").glob("**/test-*")).unlink()
    with pytest.raises(InputError, match="--data FOLDER"):
        load("gsm8k")


def test_math_joins_its_seven_configs(hub, save):
    repo = f"hub/{NEW}/EleutherAI/hendrycks_math"
    subjects = ["algebra", "counting_and_probability", "geometry", "intermediate_algebra"]
    subjects += ["number_theory", "prealgebra", "precalculus"]
    for subject in subjects:
        for split in ("train", "test"):
            rows = [
                {
                    "problem": f"{subject} {split} {n}",
                    "level": f"Level {n}",
                    "solution": "\\boxed 1",
                }
                for n in range(1, 6)
            ]
            save(f"{repo}/{subject}/{split}-00000-of-00001.parquet", rows)
    card(repo, {subject: subject for subject in subjects})
    curriculum = load("hendrycks-math")
    assert sizes(curriculum) == [(7, 7)] * 5
    assert curriculum.fingerprint == load("hendrycks-math", repo).fingerprint
    assert sizes(load("custom:config=geometry", "EleutherAI/hendrycks_math")) == [(1, 1)] * 5
    with pytest.raises(InputError, match="config=NAME"):
        load("custom", "EleutherAI/hendrycks_math")


def test_cn_k12_is_picked_from_all_shards(hub, save):
    repo = f"hub/{NEW}/AI-MO/NuminaMath-CoT"
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        rows = [
            {
                "source": source,
                "problem": f"{source} {name} {length}",
                "solution": "\\boxed{1}".rjust(length, "x"),
                "messages": [{"role": "user", "content": "unused"}],
            }
            for source in ("cn_k12", "olympiads")
            for length in (100, 200, 300, 400)
        ]
        save(f"{repo}/data/{name}.parquet", rows)
    card(repo, {"default": "data"})
    curriculum = load("cn-k12")
    assert sizes(curriculum) == [(2, 1)] * 4
    assert curriculum.notes[0].startswith("12 rows dropped for being from another source")


def test_a_csv_on_the_hub_keeps_its_answers_as_text(hub, save):
    rows = [{"problem": f"p{n}", "answer": "007", "level": 1} for n in range(5)]
    save(f"hub/{NEW}/lab/sums/my sums.csv", rows)
    (level,) = load("custom", "lab/sums").levels
    assert [example.answer for example in (*level.train, *level.test)] == ["007"] * 5


def test_an_unknown_id_gets_one_message(hub, cli):
    result = cli("data", "show", "--data", "lab/absent")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "not a local file or folder, and the Hub has no such data set" in result.err


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_card_names_the_classes_also_without_a_network(hub, save, suffix):
    repo = f"hub/{NEW}/lab/sums"
    save(f"{repo}/d.{suffix}", [{"problem": f"p{n}", "level": n % 2} for n in range(4)])
    features = [
        {"name": "problem", "dtype": "string"},
        {"name": "level", "dtype": {"class_label": {"names": {"0": "sums", "1": "proofs"}}}},
    ]
    Path(repo, "README.md").write_text(
        f"---\ndataset_info: {json.dumps({'features': features})}\n---\n"
    )
    for online in (True, False):
        hub.online = online
        assert [row.text("level") for row in read_rows("lab/sums")] == ["sums", "proofs"] * 2
