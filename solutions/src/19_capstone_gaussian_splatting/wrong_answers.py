from course_lib.verify import right, wrong

BY_SORTING = """
def tile_bins(low, high, rows, columns, tile):
    down, across = -(-rows // tile), -(-columns // tile)
    limit = torch.tensor([across, down], device=low.device)
    first = (low / tile).floor().long().clamp(min=0).minimum(limit)
    sides = (high / tile).ceil().long().clamp(min=0).minimum(limit) - first
    areas = sides.prod(dim=1)
    owners = torch.repeat_interleave(areas)
    place = torch.arange(len(owners), device=low.device) - (areas.cumsum(0) - areas)[owners]
    width = sides[owners, 0]
    tiles = (first[owners, 1] + place // width) * across + first[owners, 0] + place % width
    tiles, order = tiles.sort(stable=True)
    edges = torch.searchsorted(tiles, torch.arange(down * across + 1, device=low.device))
    return torch.stack([edges[:-1], edges[1:]], dim=1).view(down, across, 2), owners[order]
"""

CUT = "    if (d2 >= 9.0)\n        return float4(0.0);\n"
REACH = "torch.hypot(first, second)"
UNDO = "        T /= 1 - alphas[k]\n"
MIX = "        behind += alphas[k] * (colours[k] - behind)"
OWN_ALPHA = "        alphas_grad[k] = pixel_grad * T * (colours[k] - behind)"
UNDO_PAINT = "        T /= 1.0 - paint.a;\n"

ANSWERS = {
    "one-splat": [
        wrong("keeps the floor", "has not been taken off", {" - exp(-4.5)": ""}),
        wrong("never ends", "alpha is negative", {CUT: ""}),
        wrong(
            "pow",
            "`pow` has no slope",
            {"a * a + b * b": "pow(a, 2.0) + pow(b, 2.0)", "--races": "--races --no-repair"},
        ),
        wrong("loadOnce", "race.*adds atomically", {"splats[s, 9]": "splats.loadOnce(uint2(s, 9))"}),
        right("max", {CUT: "", "(exp(-0.5 * d2) - exp(-4.5))": "max(exp(-0.5 * d2) - exp(-4.5), 0.0)"}),
        wrong("rounds the floor", "tolerance for that value was [-e.\\d]+\\.$", {"exp(-4.5)": "0.011"}),
    ],
    "splat-reach": [
        wrong("adds the axes", "rectangle around", {REACH: "first.abs() + second.abs()"}),
        wrong(
            "a circle",
            "circle around",
            {REACH: "torch.maximum(first.norm(dim=1), second.norm(dim=1))[:, None].repeat(1, 2)"},
        ),
        wrong(
            "ignores the angle",
            "whichever way they point",
            {REACH: "torch.stack([first.norm(dim=1), second.norm(dim=1)], dim=1)"},
        ),
        wrong("the whole width", "2 times the right", {REACH: f"2 * {REACH}"}),
        right(
            "by the determinant",
            {
                REACH: "3 * (u * u + v * v).sqrt().flip(1) / splats[:, 2:6].view(-1, 2, 2).det().abs()[:, None]"
            },
        ),
    ],
    "tile-bins": [
        wrong("whole tiles only", "hangs over", {"arange(0, size, tile": "arange(0, size - tile + 1, tile"}),
        wrong(
            "only the first corner's tile", "lacks splat", {"high[:, axis] > edges": "low[:, axis] > edges"}
        ),
        wrong("a tile too many", "no box that overlaps", {"edges + tile": "edges + 2 * tile"}),
        wrong("ends that are counts", "lacks splat", {"counts.cumsum(0)": "counts"}),
        wrong(
            "back to front",
            "not in rising order",
            {
                "(in_rows[:, None] & in_columns)": "(in_rows[:, None] & in_columns).flip(2)",
                "2), members": "2), len(low) - 1 - members",
            },
        ),
        right("by sorting", source=BY_SORTING),
        wrong("edges on the CPU", "`torch.arange` puts a tensor on the CPU", {", device=low.device": ""}),
    ],
    "one-pixel-back": [
        wrong("divides last", "Divide first", {UNDO: "", MIX: f"{MIX}\n{UNDO}"}),
        wrong("hides nothing", "what the layer hides", {"T * (colours[k] - behind)": "T * colours[k]"}),
        wrong("mixes first", "Update it last", {MIX: "", OWN_ALPHA: f"{MIX}\n{OWN_ALPHA}"}),
        wrong("no seed", "upstream gradient has been left out", {"pixel_grad * T": "T"}),
        right(
            "keeps the light that arrives from behind",
            {
                "T * (colours[k] - behind)": "(T * colours[k] - behind / (1 - alphas[k]))",
                MIX: "        behind += T * alphas[k] * colours[k]",
            },
        ),
    ],
    "front-to-back": [
        wrong("never stops", "too small for float32", {" && T >= 1e-7": ""}),
        wrong("stops at the paper's threshold", "stops too soon", {"1e-7": "1e-4"}),
        wrong("stores the bin's end", "disagree", {"column] = k;": "column] = end;"}),
        wrong(
            "dims itself",
            "dims itself",
            {"T * paint.a * paint.rgb": "T * (1.0 - paint.a) * paint.a * paint.rgb"},
        ),
        wrong("forgets its block", "race", {"block * cudaBlockDim() + ": ""}),
        right(
            "breaks after the splat",
            {
                " && T >= 1e-7": "",
                "T *= 1.0 - paint.a;": "T -= T * paint.a;\n        if (T < 1e-7) { k++; break; }",
            },
        ),
    ],
    "walk-back": [
        wrong(
            "divides last",
            "Divide first",
            {UNDO_PAINT: "", "        behind += ": f"{UNDO_PAINT}        behind += "},
        ),
        wrong("hides nothing", "what the layer hides", {"paint.rgb - behind)));": "paint.rgb)));"}),
        wrong(
            "starts at the bin's end",
            "stop before their bins end",
            {"stops[row, column]": "spans[block.y, block.x, 1]"},
        ),
        wrong(
            "skips a clear splat",
            "no opacity has been skipped",
            {UNDO_PAINT: f"        if (paint.a == 0.0) continue;\n{UNDO_PAINT}"},
        ),
        wrong("loadOnce", "race.*adds atomically", {"splats[s, 9]": "splats.loadOnce(uint2(s, 9))"}),
        right(
            "one number for what is behind",
            {
                "behind = float3(0.0);": "unused;\n    float behind = 0.0;",
                "dot(seed, paint.rgb - behind)": "(dot(seed, paint.rgb) - behind)",
                "paint.a * (paint.rgb - behind)": "paint.a * (dot(seed, paint.rgb) - behind)",
            },
        ),
        wrong(
            "skips a pixel whose red seed is 0",
            "gradient of the colours",
            {"    float T = left": "    if (seed.r == 0.0) return;\n    float T = left"},
        ),
    ],
}
