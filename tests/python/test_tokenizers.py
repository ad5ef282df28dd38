"""Our tokens are those of `lance.tokenize`."""

import itertools
import random
import re
import sys
from pathlib import Path

import lance
import pytest
from text_cases import paragraphs

import pennon
from pennon.errors import UnsupportedError

# For each language, words with its endings and its stop words.
LANGUAGES = {
    "Arabic": "الكتاب والمكتبات يكتبون في من على التي",
    "Danish": "bøgerne undersøgelsens hurtigere og ikke på være",
    "Dutch": "lichamelijkheden opgeheven boeken het een niet zijn",
    "English": "universities added evening dying skies the don't because not",
    "Finnish": "kirjastoissamme edeltäjien taloissa ja ei että olla",
    "French": "continuellement maintenaient élèves l'été les pas étaient",
    "German": "aufeinanderfolgenden Straßen Häusern und nicht für über",
    "Greek": "ΑΝΘΡΩΠΟΣ παιδιών αγαπήσαμε και δεν από είναι",
    "Hungarian": "könyvekben babaházakról gyerekeknek és nem hogy egy",
    "Italian": "abbandonerebbero città propagazione che non perché della",
    "Norwegian": "havnedistriktene opplysningene bøkene og ikke på være",
    "Portuguese": "químicas informações bobalhões que não também são",
    "Romanian": "absolutizează copiilor cărților și nu pentru în",
    "Russian": "важнейшими книгами ёлках и не что это",
    "Spanish": "chiquitines canciones rápidamente que no también él",
    "Swedish": "klockornas böckerna klokheten och inte på är",
    "Tamil": "புத்தகங்கள் மரங்களில் ஒரு மற்றும் இந்த",
    "Turkish": "KİTAPLARIMIZDAN çocukların Işık ve değil için",  # noqa: RUF001
}
ASIAN = "我们在北京的大学学习自然语言处理。東京の図書館で本を読んだが、雨だった。"
ASIAN += "ภาษาไทยไม่มีช่องว่างระหว่างคำ 그리고 한국어"
BASES = ["simple", "whitespace", "raw", "ngram", "icu", "icu/split"]
FILTERS = ["lower_case", "stem", "remove_stop_words", "ascii_folding"]


def assert_same(text, **options):
    ours, theirs = (
        [(t.text, t.position) for t in own.tokenize(text, **options)] for own in (pennon, lance)
    )
    first = next((pair for pair in itertools.zip_longest(ours, theirs) if pair[0] != pair[1]), None)
    assert first is None, options
    return len(ours)


def random_unicode(rng):
    blocks = [(0, 0x80), (0x80, 0x250), (0x300, 0x700), (0xB80, 0xF00), (0x1E00, 0x2200)]
    blocks += [(0x3000, 0x3400), (0x4E00, 0x5000), (0xAC00, 0xAD00), (0xE000, 0x20000)]
    runs = (range(*rng.choice(blocks)) for _ in range(rng.randint(0, 12)))
    parts = ("".join(map(chr, rng.choices(run, k=rng.randint(1, 14)))) for run in runs)
    return "".join(part + rng.choice(["", " ", "-"]) for part in parts)


@pytest.mark.parametrize("base", BASES)
def test_on_real_text(base):
    text = "\n".join([*paragraphs(), ASIAN])[-50_000 if base == "ngram" else 0 :]
    assert assert_same(text, base_tokenizer=base, max_token_length=None if base == "raw" else 40)


@pytest.mark.parametrize("base", BASES)
def test_on_random_unicode_with_any_options(base):
    rng, tokens = random.Random(1), 0
    for _ in range(300):
        options = {name: rng.choice([None, True, False]) for name in FILTERS}
        options |= {"language": rng.choice(list(LANGUAGES)), "prefix_only": rng.random() < 0.3}
        options |= {"min_ngram_length": rng.randint(1, 3), "max_ngram_length": rng.randint(3, 6)}
        options["max_token_length"] = rng.choice([None, 0, 7, 40, 40])
        options["custom_stop_words"] = rng.choice([None, None, [], ["a", "B", "東京"]])
        text = f"{random_unicode(rng)} a B {rng.choice([ASIAN, *LANGUAGES.values()])}"
        tokens += assert_same(
            text[: rng.choice([0, 1, 9, 999, 999])], base_tokenizer=base, **options
        )
    assert tokens > 50


@pytest.mark.parametrize("lower_case", [False, True])
def test_on_every_character(lower_case):
    codes = (code for code in range(sys.maxunicode) if code < 0xD800 or 0xE000 <= code < 0x34000)
    text = " ".join(map(chr, codes))
    for base in ("simple", "whitespace"):
        assert assert_same(text, base_tokenizer=base, lower_case=lower_case, stem=False) > 100_000


@pytest.mark.parametrize("language", LANGUAGES)
def test_stems_and_stop_words_of_each_language(language):
    listed = Path(__file__).parents[2] / "crates/text/src/tokenizer/stop_words.txt"
    rng, words = random.Random(2), LANGUAGES[language].lower().split()
    letters = "".join(words)
    short = ("".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(20_000))
    long = (
        rng.choice(words)[: rng.randint(1, 9)] + rng.choice(words)[-rng.randint(1, 7) :]
        for _ in range(3000)
    )
    text = " ".join([LANGUAGES[language], *short, *long, listed.read_text(encoding="utf-8")])
    for base, stem in itertools.product(["whitespace", "icu"], [False, True]):
        kept = assert_same(text, base_tokenizer=base, language=language, stem=stem)
        assert kept < len(pennon.tokenize(text, base_tokenizer=base, remove_stop_words=False))


@pytest.mark.parametrize(
    "options",
    [
        {"base_tokenizer": "jieba/default"},
        {"base_tokenizer": "lindera/ipadic"},
        {"base_tokenizer": "code"},
        {"analyzer": "code"},
        {"language": "Klingon"},
    ],
    ids=str,
)
def test_any_other_is_refused_by_name(options, tmp_path):
    ds, (name,) = pennon.write_dataset({"text": ["a"]}, tmp_path), options.values()
    with pytest.raises(ValueError, match=re.escape(name)):
        pennon.tokenize("a", **options)
    with pytest.raises(ValueError, match=re.escape(name)):
        ds.create_scalar_index("text", "INVERTED", **options)
    assert ds.latest_version == 1


def test_bad_options_are_errors():
    for error, text, options in [
        (ValueError, "in order", {"base_tokenizer": "ngram", "min_ngram_length": 4}),
        (ValueError, "from 1 to 256", {"base_tokenizer": "ngram", "max_ngram_length": 10**6}),
        (ValueError, "expected a sequence", {"custom_stop_words": "the"}),
        (ValueError, "-1", {"max_token_length": -1}),
        (UnsupportedError, "split_identifiers", {"split_identifiers": True}),
        (TypeError, "stemming", {"stemming": True}),
    ]:
        with pytest.raises(error, match=text):
            pennon.tokenize("a", **options)
