"""The decoder's inner loops: beam search by cube pruning, and the best paths through its lattice.

A node is a partial translation. Its coverage is the first untranslated position (the gap) and a bit mask
of what is translated beyond it. Scores have each word's best possible cost taken off, which stands in
for the future cost.
"""

import numpy as np

from lrmt.statistical.arrays import kernel
from lrmt.statistical.language_model import MIXER, step
from lrmt.statistical.options import AHEAD, BACK, ON
from lrmt.statistical.vocabulary import END

# Columns. Nodes and edges share the first four; a node's language model states follow STATES.
GAP, MASK, STOP, OPTION = range(4)
BEST_ARC, SIGNATURE, STATES = range(4, 7)
FROM, LAST_OPTION = range(4, 6)
ARC_FROM, ARC_OPTION, NEXT_ARC, TEXT = range(4)
SLOTS = 4096


@kernel
def _push(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> int:
    at = size
    while at > 0 and keys[(at - 1) >> 1] < key:
        keys[at], items[at] = keys[(at - 1) >> 1], items[(at - 1) >> 1]
        at = (at - 1) >> 1
    keys[at], items[at] = key, item
    return size + 1


@kernel
def _pop(keys: np.ndarray, items: np.ndarray, size: int) -> int:
    """Removes the highest key, which is at 0."""
    size, at = size - 1, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[child + 1] > keys[child]
        if keys[child] <= keys[size]:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = keys[size], items[size]
    return size


@kernel
def _list_edges(covered: int, end: int, options: tuple, limits: tuple, work: tuple) -> int:
    """Queues each way to cover `covered` words with one more span; gives their number."""
    first_option, walls, _, estimates, orientations, _, _ = options
    window, _, _, distortion = limits
    nodes, node_scores, _, _, edges, edge_scores, kept, keys, items, _ = work
    count = np.int64(0)
    for length in range(1, first_option.shape[1]):
        for rank in range(kept[covered - length, 0] if length <= covered else 0):
            node = kept[covered - length, rank + 1]
            gap, mask, came = nodes[node, GAP], nodes[node, MASK], nodes[node, STOP]
            for start in range(gap, gap + window + 1):
                stop = start + length
                if stop > end or (start > gap and (stop - gap > window or stop > walls[gap])):
                    break
                option, last = first_option[start, length - 1], first_option[start, length]
                bits = ((1 << length) - 1) << (start - gap)
                if option == last or mask & bits:
                    continue
                new_gap, new_mask = gap, mask | bits
                while new_mask & 1:
                    new_gap, new_mask = new_gap + 1, new_mask >> 1
                way = ON if start == came else BACK if start < came else AHEAD
                score = node_scores[node] + distortion * (start - came if start > came else came - start)
                if covered > length:
                    score += orientations[nodes[node, OPTION], 3 + way]
                edges[count, GAP], edges[count, MASK], edges[count, STOP] = new_gap, new_mask, stop
                edges[count, OPTION], edges[count, LAST_OPTION] = option, last
                edges[count, FROM], edge_scores[count] = node * 4 + way, score
                hope = score + estimates[option] + orientations[option, way]
                hope += distortion * (stop - new_gap if stop > new_gap else new_gap - stop)
                count = _push(keys, items, count, hope, count)
    return count  # type: ignore[return-value]


@kernel
def _add_arc(node: int, arc: int, work: tuple) -> None:
    """Keeps a node's arcs best first, and only the best of those that spell the same text."""
    nodes, node_scores, arcs, arc_scores = work[0], work[1], work[2], work[3]
    previous, other = -1, nodes[node, BEST_ARC]
    while other >= 0 and arc_scores[other] >= arc_scores[arc]:
        if arcs[other, TEXT] == arcs[arc, TEXT]:
            return
        previous, other = other, arcs[other, NEXT_ARC]
    arcs[arc, NEXT_ARC] = other
    if previous >= 0:
        arcs[previous, NEXT_ARC] = arc
    else:
        nodes[node, BEST_ARC], nodes[node, OPTION] = arc, arcs[arc, ARC_OPTION]
        node_scores[node] = arc_scores[arc]
    previous = arc
    while other >= 0:
        if arcs[other, TEXT] == arcs[arc, TEXT]:
            arcs[previous, NEXT_ARC] = arcs[other, NEXT_ARC]
            return
        previous, other = other, arcs[other, NEXT_ARC]


@kernel
def search(first: int, end: int, options: tuple, models: tuple, limits: tuple, work: tuple) -> int:
    """Builds the lattice of the sentence from `first` to `end`; gives its final node."""
    _, _, scores, estimates, orientations, offsets, tokens = options
    automaton, starts, model_weights = models
    _, beam, pops, distortion = limits
    nodes, node_scores, arcs, arc_scores, edges, edge_scores, kept, keys, items, slots = work
    nodes[0, GAP], nodes[0, MASK], nodes[0, STOP], nodes[0, BEST_ARC], node_scores[0] = first, 0, first, 0, 0
    for model in range(len(starts)):
        nodes[0, STATES + model] = starts[model]
    kept[0, 0], kept[0, 1] = 1, 0
    new, arc = 1, 1
    for covered in range(1, end - first + 1):
        size, first_new = _list_edges(covered, end, options, limits, work), new
        is_final = covered == end - first
        for slot in range(SLOTS):
            slots[slot] = 0
        for _ in range(pops):
            if size == 0:
                break
            edge, hope = items[0], keys[0]
            size = _pop(keys, items, size)
            node, way, option = edges[edge, FROM] >> 2, edges[edge, FROM] & 3, edges[edge, OPTION]
            if option + 1 < edges[edge, LAST_OPTION]:
                edges[edge, OPTION] += 1
                hope += estimates[option + 1] + orientations[option + 1, way]
                size = _push(keys, items, size, hope - estimates[option] - orientations[option, way], edge)

            score, signature = edge_scores[edge] + scores[option] + orientations[option, way], 0
            for column in range(OPTION):
                nodes[new, column] = edges[edge, column]
                signature = (signature + edges[edge, column]) * MIXER
            for model in range(len(starts)):
                state = nodes[node, STATES + model]
                for position in range(offsets[option], offsets[option + 1] + is_final):
                    word = tokens[position, model] if position < offsets[option + 1] else END
                    probability, state = step(automaton, state, word)
                    score += model_weights[model] * probability
                nodes[new, STATES + model] = state
                signature = (signature + state) * MIXER
            if is_final:
                stop, signature = edges[edge, STOP], 0
                score += distortion * (end - stop) + orientations[option, 3 + (ON if stop == end else AHEAD)]
            text = arcs[nodes[node, BEST_ARC], TEXT]
            for position in range(offsets[option], offsets[option + 1]):
                text = (text + tokens[position, 0]) * MIXER
            arcs[arc, ARC_FROM], arcs[arc, ARC_OPTION], arcs[arc, TEXT] = node, option, text
            arc_scores[arc] = score

            slot = signature >> 40 & (SLOTS - 1)
            while slots[slot] and nodes[slots[slot], SIGNATURE] != signature:
                slot = (slot + 1) & (SLOTS - 1)
            if not slots[slot]:
                slots[slot], nodes[new, SIGNATURE], nodes[new, BEST_ARC] = new, signature, -1
                new += 1
            _add_arc(slots[slot], arc, work)
            arc += 1

        size = np.int64(0)
        for node in range(first_new, new):
            way_back = nodes[node, STOP] - nodes[node, GAP]
            hope = node_scores[node] + distortion * (way_back if way_back > 0 else -way_back)
            size = _push(keys, items, size, hope, node)
        kept[covered, 0] = size if size < beam else beam
        for rank in range(kept[covered, 0]):
            kept[covered, rank + 1] = items[0]
            size = _pop(keys, items, size)
    return new - 1


@kernel
def best_paths(final: int, work: tuple, paths: np.ndarray, chosen: np.ndarray, totals: np.ndarray) -> int:
    """Fills `chosen` [path, step] with options, the last first, and `totals` with scores; gives the number.

    Each path after the first is an earlier one with one arc replaced by its node's next best.
    """
    nodes, node_scores, arcs, arc_scores, _, _, _, keys, items, _ = work
    width = paths.shape[1]
    size = _push(keys, items, np.int64(0), node_scores[final], np.int64(-1))
    for path in range(len(chosen)):
        if size == 0:
            return path
        totals[path], item = keys[0], items[0]
        size = _pop(keys, items, size)
        parent, turn = (item // width, item % width) if item >= 0 else (0, -1)
        node, at = final, 0
        while node:
            arc = nodes[node, BEST_ARC] if at > turn else paths[parent, at]
            arc = arcs[arc, NEXT_ARC] if at == turn else arc
            paths[path, at], chosen[path, at] = arc, arcs[arc, ARC_OPTION]
            if at >= turn and arcs[arc, NEXT_ARC] >= 0:
                total = totals[path] + arc_scores[arcs[arc, NEXT_ARC]] - arc_scores[arc]
                size = _push(keys, items, size, total, path * width + at)
            node, at = arcs[arc, ARC_FROM], at + 1
    return len(chosen)
