"""Random histories, against a dictionary and a brute-force search."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cloudindex import Index
from tests.pictures import noise, save

contents = st.integers(0, 7)
file_names = st.sampled_from(["a.png", "b.png", "sub/a.png", "sub/c.png"])


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.folder = self.root / "files"
        (self.folder / "sub").mkdir(parents=True)
        self.index = Index.create(self.root / "index")
        self.reader = Index.open(self.index.path)
        self.files, self.synced, self.added = {}, {}, {}

    def teardown(self):
        self.index.close()
        self.reader.close()
        shutil.rmtree(self.root)

    @rule(id=file_names | st.sampled_from(["x", "y"]), content=contents)
    def add(self, id, content):
        self.index.add(id, noise(content), {"content": content})
        self.added[id] = content
        self.synced.pop(id, None)

    @precondition(lambda self: self.added or self.synced)
    @rule(data=st.data())
    def remove(self, data):
        id = data.draw(st.sampled_from(sorted(self.added | self.synced)))
        self.index.remove(id)
        (self.added if id in self.added else self.synced).pop(id)

    @rule(name=file_names, content=contents)
    def write_file(self, name, content):
        save(noise(content), self.folder / name)
        self.files[name] = content

    @precondition(lambda self: self.files)
    @rule(data=st.data(), new=file_names | st.none())
    def move_or_delete_file(self, data, new):
        old = data.draw(st.sampled_from(sorted(self.files)))
        content = self.files.pop(old)
        (self.folder / old).replace(self.folder / new if new else self.root / "bin")
        if new:
            self.files[new] = content

    @rule()
    def sync(self):
        def content_of(path):
            return {"content": self.files[path.relative_to(self.folder).as_posix()]}

        self.index.sync(self.folder, metadata=content_of, prune=True)
        self.synced = {name: content for name, content in self.files.items() if name not in self.added}

    @rule()
    def reopen(self):
        self.index.close()
        self.index = Index.open(self.root / "index", writable=True)

    @rule()
    def compact(self):
        self.index.compact()

    @invariant()
    def agrees(self):
        expected, reader = self.added | self.synced, self.reader
        assert {id: reader[id].metadata["content"] for id in reader} == expected and reader.verify() == []
        for id, content in list(expected.items())[-1:]:
            distances = {
                other: np.linalg.norm(reader.profile(other) - reader.profile(id)) for other in expected
            }
            hits = reader.search(noise(content), k=99, rerank=False)
            np.testing.assert_allclose([hit.distance for hit in hits], sorted(distances.values()), atol=1e-4)
            np.testing.assert_allclose(
                [distances[hit.id] for hit in hits], sorted(distances.values()), atol=1e-4
            )
            twins = {hit.id for hit in reader.search(id=id, k=99, where={"content": content})}
            assert twins == {other for other in expected if expected[other] == content}


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=30, stateful_step_count=30)
