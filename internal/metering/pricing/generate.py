"""Writes table.json.gz and testdata/golden.jsonl from the latest genai-prices package on PyPI.

The golden file holds costs that genai-prices itself calculated. `--cases N` sets their number.
"""

import argparse
import datetime
import gzip
import importlib
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

DIRECTORY = Path(__file__).parent
RATE_KEYS = {
    "input_mtok": "input",
    "output_mtok": "output",
    "cache_read_mtok": "cacheRead",
    "cache_write_mtok": "cacheWrite",
    "cache_write_1h_mtok": "cacheWrite1h",
    "requests_kcount": "thousandRequests",
}
TEXT_OPERATORS = {"equals": "equals", "starts_with": "prefix", "ends_with": "suffix", "contains": "contains"}
MAIN_PROVIDERS = ("anthropic", "openai", "google", "aws", "deepseek")


def convert_regex(pattern: str) -> dict[str, Any]:
    """Go's regexp has no lookahead, so a leading ^(?!A)B becomes: not ^A, and ^B."""
    if not pattern.startswith("^(?!"):
        if re.search(r"\(\?<?[=!]", pattern):
            raise ValueError(f"unsupported lookaround in {pattern!r}")
        return {"regex": pattern}
    depth = 0
    for token in re.finditer(r"\\.|\[[^\]]*\]|[()]", pattern):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            excluded, remainder = pattern[4 : token.start()], pattern[token.end() :]
            return {"all": [{"not": convert_regex(f"^(?:{excluded})")}, convert_regex(f"^(?:{remainder})")]}
    raise ValueError(f"unbalanced parentheses in {pattern!r}")


def convert_rule(clause: Any) -> dict[str, Any] | None:
    if clause is None:
        return None
    ((operator, operand),) = vars(clause).items()
    if operator == "regex":
        return convert_regex(operand)
    if operator in TEXT_OPERATORS:
        return {TEXT_OPERATORS[operator]: operand.lower()}
    return {{"or_": "any", "and_": "all"}[operator]: [convert_rule(child) for child in operand]}


def convert_rates(prices: Any) -> dict[str, Any]:
    rates: dict[str, Any] = {}
    for source_key, key in RATE_KEYS.items():
        price = getattr(prices, source_key)
        if hasattr(price, "tiers"):
            tiers = [{"above": tier.start, "price": float(tier.price)} for tier in price.tiers]
            rates[key] = {"base": float(price.base), "tiers": tiers}
        elif price is not None:
            rates[key] = {"base": float(price)}
    return rates


def convert_constraint(constraint: Any) -> dict[str, Any]:
    if constraint is None:
        return {}
    if hasattr(constraint, "start_date"):
        return {"startDate": constraint.start_date.isoformat()}
    times = (constraint.start_time, constraint.end_time)
    if any(time.utcoffset() for time in times):
        raise ValueError(f"{constraint} is not in UTC")
    start_time, end_time = (time.strftime("%H:%M:%S") for time in times)
    return {"startTime": start_time, "endTime": end_time}


def convert_model(model: Any) -> dict[str, Any]:
    if isinstance(model.prices, list):
        periods = [{**convert_constraint(entry.constraint), "rates": convert_rates(entry.prices)} for entry in model.prices]
    else:
        periods = [{"rates": convert_rates(model.prices)}]
    # An empty price means either free or unknown. Only a model that is named as free is taken to be free.
    if model.id.endswith("free") and not periods[0]["rates"]:
        periods[0]["rates"] = {"input": {"base": 0}, "output": {"base": 0}}
    converted = {"id": model.id, "match": convert_rule(model.match), "periods": periods}
    for variant in model.price_variants or ():
        (name,) = variant.when.values()
        entry = {"variant": name, **convert_constraint(variant.constraint), "rates": convert_rates(variant.prices)}
        converted.setdefault("variants", []).append(entry)
    return converted


def write_table(providers: list[Any], version: str) -> None:
    table = {
        "version": version,
        "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
        "providers": [
            {
                "id": provider.id,
                "nameMatch": convert_rule(provider.provider_match),
                "modelMatch": convert_rule(provider.model_match),
                "fallbacks": provider.fallback_model_providers,
                "models": [convert_model(model) for model in provider.models],
            }
            for provider in providers
        ],
    }
    text = json.dumps(table, separators=(",", ":"))
    (DIRECTORY / "table.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def list_names(clause: Any) -> list[str]:
    """Returns the literal names in a match rule."""
    ((operator, operand),) = vars(clause).items()
    if operator in ("or_", "and_"):
        return [name for child in operand for name in list_names(child)]
    return [] if operator == "regex" else [operand]


def build_case(package: Any, provider: Any, generator: random.Random) -> dict[str, Any] | None:
    """Returns a random call with its reference cost, which is None for an unknown model."""
    model = generator.choice(provider.models)
    name = generator.choice([model.id, *list_names(model.match)]) + generator.choice(["", "", "", "", "-20250807", "-tts"])
    is_bare = provider.model_match is not None and not re.search("[:/@]", name) and generator.random() < 0.5
    context: dict[str, str] = generator.choice([{}, *(variant.when for variant in model.price_variants or ())])
    time = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(minutes=generator.randrange(1_300_000))
    scale = generator.choice([100, 30_000, 300_000])
    uncached, cache_read, short_write, long_write, output = (generator.randrange(scale) for _ in range(5))
    usage = package.Usage(
        input_tokens=uncached + cache_read + short_write + long_write,
        cache_read_tokens=cache_read,
        cache_write_tokens=short_write + long_write,
        cache_write_1h_tokens=long_write,
        output_tokens=output,
    )
    try:
        provider_id = None if is_bare else provider.id
        result = package.calc_price(usage, name, provider_id=provider_id, genai_request_timestamp=time, price_context=context)
        if not {"input", "output"} & convert_rates(result.model_price).keys():
            return None
        micros = float(result.total_price * 1_000_000)
    except LookupError:
        micros = None
    return {
        "model": name if is_bare else f"{provider.id}/{name}",
        "variant": next(iter(context.values()), ""),
        "time": time.isoformat(),
        "tokens": [uncached, cache_read, short_write + long_write, long_write, output],
        "micros": micros,
    }


def write_golden(package: Any, providers: list[Any], case_count: int) -> None:
    generator = random.Random(1)
    main_providers = [provider for provider in providers if provider.id in MAIN_PROVIDERS]
    lines: list[str] = []
    while len(lines) < case_count:
        provider = generator.choice(generator.choice([providers, main_providers]))
        if case := build_case(package, provider, generator):
            lines.append(json.dumps(case, separators=(",", ":")) + "\n")
    (DIRECTORY / "testdata" / "golden.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=150)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as target:
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", target, "genai-prices"], check=True)
        sys.path.insert(0, target)
        package = importlib.import_module("genai_prices")
        providers = importlib.import_module("genai_prices.data").providers
        write_table(providers, package.__version__)
        write_golden(package, providers, arguments.cases)
        (license_path,) = Path(target).glob("genai_prices-*/licenses/LICENSE")
        (DIRECTORY / "LICENSE.genai-prices").write_text(license_path.read_text())


if __name__ == "__main__":
    main()
