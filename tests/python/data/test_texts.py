"""Text by client, with a tokenizer of single characters."""

import gzip
import json
import pathlib

import pytest

import hansa

END = 1


class Letters:
    """It has no pad token."""

    eos_token_id = END
    model_max_length = int(1e30)
    chat_template = "one line for each turn"

    def __call__(self, text, pair=None, truncation=False, max_length=None, **_):
        ids = [END if c == "$" else ord(c) for c in (text if pair is None else f"{text}|{pair}")]
        return {"input_ids": ids[:max_length] if truncation else ids}

    def apply_chat_template(self, messages, tokenize, add_generation_prompt):
        turns = "".join(f"{each['role'][0]}:{each['content']}$" for each in messages)
        return turns + "a:" * add_generation_prompt


def spelt(ids):
    return "".join({END: "$", -100: "_"}.get(each) or chr(each) for each in ids)


def shown(clients, field="input_ids"):
    return {client: [spelt(each[field]) for each in own] for client, own in clients.items()}


def read(content, **keys):
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    pathlib.Path("a.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return hansa.data.read_jsonl("a.jsonl", Letters(), **{"test_fraction": 0} | keys)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_speech_ends_with_a_token_that_is_learned():
    pathlib.Path("play.txt").write_bytes(b"\xef\xbb\xbfB:\r\nno\r\n\r\nA:\nyes\n\nC:\n\nB:\nwhy\n")
    texts = hansa.data.read_text("play.txt", Letters(), test_fraction=0)
    expected = {"A": ["yes\n$"], "B": ["no\n$", "why\n$"]}
    assert shown(texts.train) == shown(texts.train, "labels") == expected
    assert texts.test is None
    assert texts.example_batch()["attention_mask"].tolist() == [[1] * 5] * 2


@pytest.mark.parametrize("text", ["abcdefgh", "abcdefghi", "abcdefghij"])
def test_long_text_is_split_so_that_each_token_is_predicted_once(text):
    pathlib.Path("books").mkdir()
    pathlib.Path("books/ann.txt").write_text(text)
    from_file = hansa.data.read_text("books", Letters(), max_length=4, test_fraction=0).train
    (pieces,) = shown(from_file).values()
    assert "".join(piece[1:] for piece in pieces) == text[1:] + "$"
    assert all(2 <= len(piece) <= 4 for piece in pieces)
    assert shown(read([{"text": text}], max_length=4).train) == {"0": pieces}


def test_only_answers_are_labelled():
    roles = ["system", "user", "assistant", "user", "assistant"]
    chat = [{"role": role, "content": str(at)} for at, role in enumerate(roles)]
    texts = read([{"prompt": "2+2=", "completion": "4"}, {"messages": chat}])
    assert shown(texts.train) == {"0": ["2+2=4$", "s:0$u:1$a:2$u:3$a:4$"]}
    assert shown(texts.train, "labels") == {"0": ["____4$", "__________2$______4$"]}


def test_a_turn_with_no_weight_is_not_learned():
    asked = {"role": "user", "content": "q"}
    bad, good = ({"role": "assistant", "content": str(n), "weight": n} for n in (0, 1))
    texts = read([{"messages": [asked, bad, asked, good]}])
    assert shown(texts.train, "labels") == {"0": ["______________1$"]}
    with pytest.raises(ValueError, match=r"line 1: a message's weight is 0 or 1, got 0\.5"):
        read([{"messages": [asked, good | {"weight": 0.5}]}])
    with pytest.raises(ValueError, match='line 1: the role "gpt" would not be learned'):
        read([{"messages": [asked, good, asked, good | {"role": "gpt"}]}])


def test_classes_are_names_or_numbers():
    def labels(values, **keys):
        texts = read([{"text": "t", "y": value} for value in values], label="y", **keys)
        return texts.classes, [each["labels"].item() for each in texts.train["0"]]

    assert labels(["sad", "glad", "sad"]) == (["glad", "sad"], [1, 0, 1])
    assert labels(["sad", "glad"], classes=["sad", "calm", "glad"])[1] == [0, 2]
    assert labels([2, "0", 1.0]) == (["0", "1", "2"], [2, 0, 1])
    assert labels([True, False]) == (["false", "true"], [1, 0])
    assert labels([0.5, 2], regression=True) == ([], [0.5, 2.0])
    pair = read([{"a": "x", "b": "y", "label": 0}], text=("a", "b"), label="label")
    assert shown(pair.train) == {"0": ["x|y"]}


def test_examples_are_held_out_and_dealt():
    records = [{"text": f"t{n}", "label": n % 2, "who": n % 4} for n in range(40)]
    texts = read(records, client="who", label="label", test_fraction=0.2)
    train, test = shown(texts.train), shown(texts.test)
    for who in range(4):
        assert len(test[str(who)]) == 2
        own = sorted(f"t{n}" for n in range(who, 40, 4))
        assert sorted(train[str(who)] + test[str(who)]) == own
    by_label = {"kind": "labels", "clients": 2, "labels_per_client": 1}
    dealt = read(records, label="label", partition=by_label, test_fraction=0.25)
    assert len(dealt.test) == 10
    assert sorted(tuple({e["labels"] for e in own}) for own in dealt.train.values()) == [(0,), (1,)]


RECORDS = [{"who": 7, "text": "é\u2028a"}, {"who": "007", "text": "b"}, {"who": "7", "text": "c"}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n \n".join(LINES) + "\n\n",
        "\n\ufeff".join(LINES),
        json.dumps(RECORDS, indent=2),
        "\n".join(LINES).replace('"who": 7', '"Who": 7.0'),
        gzip.compress("\n".join(LINES).encode(), mtime=0),
    ],
    ids=range(7),
)
def test_files_as_people_save_them(content):
    expected = {"007": ["b$"], "7": ["é\u2028a$", "c$"]}
    assert shown(read(content, client="who").train) == expected


def test_a_folder_has_a_file_for_each_client():
    pathlib.Path("all").mkdir()
    for name in ("ann", "bo"):
        pathlib.Path("all", f"{name}.jsonl").write_text(json.dumps({"text": name}))
    assert shown(hansa.data.read_jsonl("all", Letters()).train) == {"ann": ["ann$"], "bo": ["bo$"]}


@pytest.mark.parametrize(
    ("line", "keys", "message"),
    [
        ('{"body": "b"}', {}, "the field 'text' is missing; it has .'body'."),
        ('{"text": null}', {}, "expected text in 'text', got null"),
        ('{"text": " "}', {}, "the field 'text' is empty"),
        ('{"text": "b", "text": "c"}', {}, "the field 'text' occurs twice"),
        ('{"text": "b', {}, "this is not JSON"),
        ("{'text': 'b'}", {}, "this is not JSON"),
        ('"b"', {}, "expected an object"),
        ('{"text": "b", "who": ""}', {"client": "who"}, "the field 'who' has no value"),
        (r'{"text": "b\ud83d"}', {}, "the text has '.ud83d', which is half of a character"),
        (r'{"text": "b", "who": "\ud83d"}', {"client": "who"}, "the field 'who' has half of a"),
        ('{"prompt": "b"}', {}, "the field 'completion' is missing"),
        ('{"messages": [{"role": "user", "content": "b"}]}', {}, 'expected a .* "assistant"'),
        ('{"prompt": "abc", "completion": "d"}', {"max_length": 4}, "the example has 5 tokens"),
        ('{"prompt": "abc", "completion": "d"}', {"max_length": 3, "truncate": True}, "no token"),
        ('{"text": "abc", "y": "up"}', {"label": "y", "max_length": 2}, "the example has 3 tokens"),
        ('{"text": "b", "y": "up."}', {"label": "y"}, '"up." seems to be another spelling'),
        ('{"text": "b", "y": "on"}', {"label": "y", "classes": ["up", "off"]}, 'the label "on"'),
    ],
)
def test_a_fault_is_told_with_its_line(line, keys, message):
    with pytest.raises(ValueError, match=rf"a\.jsonl: line 3: {message}"):
        read('{"text": "a", "who": 1, "y": "up"}\n\n' + line + "\n", **keys)


def test_an_array_that_is_cut_off_is_refused():
    with pytest.raises(ValueError, match="line 2: expected the file to end with the array's"):
        read('[{"text": "a"},\n')


def test_truncation_is_asked_for_and_counted():
    records = [{"text": text, "y": 0} for text in ("abcd", "ab", "abc")]
    with pytest.warns(UserWarning, match="2 examples were truncated"):
        texts = read(records, label="y", max_length=2, truncate=True)
    assert shown(texts.train) == {"0": ["ab"] * 3}
