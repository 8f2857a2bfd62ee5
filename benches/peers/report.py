"""The figures as Markdown tables and as an SVG chart."""

from collections.abc import Callable, Iterable

from jobs import JOBS, PAIRS
from measure import PEERS, Figures

Result = dict[str, Figures | str]


def lead(result: Result) -> float:
    """How many times as fast as the faster peer the processor was."""
    fastest = min(result[peer].seconds for peer in PEERS if isinstance(result[peer], Figures))
    return fastest / result["processor"].seconds


def seconds(figures: Figures | str) -> str:
    return figures if isinstance(figures, str) else f"{figures.seconds:.{3 if figures.seconds < 0.1 else 2}f} s"


def megabytes(result: Result, size: Callable[[Figures], int]) -> str:
    sizes = (size(figures) / 1e6 if isinstance(figures, Figures) else None for figures in result.values())
    return " / ".join("–" if one is None else f"{one:.{1 if one < 10 else 0}f}" for one in sizes)


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(headings) + " |", "|---" * len(headings) + "|", *lines, ""]) if lines else ""


def markdown(results: dict[str, Result]) -> str:
    def memory(name: str) -> str:
        return megabytes(results[name], lambda figures: figures.peak_bytes)

    def against_peers(name: str) -> list[str]:
        result = results[name]
        output = megabytes(result, lambda figures: figures.output_bytes)
        return [name, JOBS[name].about, *map(seconds, result.values()), f"{lead(result):.2f}×", memory(name), output]

    def against_itself(name: str) -> list[str]:
        first, second = results[name].values()
        times = [f"{label}: {seconds(figures)}" for label, figures in results[name].items()]
        return [name, *times, f"{second.seconds / first.seconds:.2f}×", memory(name)]

    peers = table(
        ["Job", "Work", "processor", *PEERS, "Lead over the faster", "Peak memory, MB", "Output, MB"],
        (against_peers(name) for name in JOBS if name in results),
    )
    itself = table(
        ["Comparison", "A", "B", "Time of B over A", "Peak memory, MB"],
        (against_itself(name) for name in PAIRS if name in results),
    )
    return "\n".join(filter(None, [peers, itself]))


def chart(results: dict[str, Result]) -> str:
    """A bar for each job, the worst included, in colours that suit a light page and a dark one."""
    leads = sorted(((lead(results[name]), name) for name in JOBS if name in results), reverse=True)
    width, left, top, step = 720, 100, 56, 20
    bottom = top + step * len(leads)
    # One very long bar would flatten all the others, so it is cut.
    longest = min(max([2, *(value for value, _ in leads)]), 10)
    unit = (width - left - 60) / longest
    title = "Speed of processor, as a multiple of the faster of DuckDB and Polars"
    parts = [f'<title>{title}</title><text x="{left}" y="20" font-size="14" font-weight="bold">{title}</text>']
    for row, (value, name) in enumerate(leads):
        y, length = top + row * step, min(value, longest) * unit
        colour = "#2f81f7" if value >= 1 else "#d1782c"
        label = f"{'… ' * (value > longest)}{value:.{2 if value < 1.1 else 1}f}×"
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="15" rx="2" fill="{colour}"/>',
            f'<text x="{left + max(length, unit) + 6:.1f}" y="{y + 12}">{label}</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.1f} {top - 8}V{bottom}" stroke="#7d8590" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.1f}" y="{top - 13}" text-anchor="middle">the faster peer</text>',
    ]
    style = 'font-family="sans-serif" font-size="12" fill="#7d8590"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {bottom + 8}" {style}>'
    return "\n".join([opening, *parts, "</svg>", ""])
