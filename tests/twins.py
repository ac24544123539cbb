"""Plain definitions to hold the fast code to. They share none of its logic."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from urnng.crf import BinaryTrees
from urnng.models import BinaryRNNG

START, END = 2, 3


@cache
def all_trees(length):
    """Every binary tree, as a string of actions."""
    if length == 1:
        return ["S"]
    return [
        left + right + "R"
        for k in range(1, length)
        for left in all_trees(k)
        for right in all_trees(length - k)
    ]


def spans_in(actions):
    """All spans, those of one word included."""
    stack, spans, position = [], [], 0
    for action in actions:
        if action == "S":
            stack.append((position, position + 1))
            position += 1
        else:
            right, left = stack.pop(), stack.pop()
            stack.append((left[0], right[1]))
        spans.append(stack[-1])
    return spans


def as_batch(groups):
    """BinaryTrees [B, K] from lists of action strings."""
    lengths = np.array([group[0].count("S") for group in groups])
    reduces = np.zeros((len(groups), len(groups[0]), lengths.max()), np.int32)
    for b, group in enumerate(groups):
        for k, actions in enumerate(group):
            reduces[b, k, : lengths[b]] = [len(run) for run in actions.split("S")[1:]]
    return BinaryTrees(reduces, lengths)


def tree_scores(scores, length):
    return torch.stack([sum(scores[span] for span in spans_in(t)) for t in all_trees(length)])


def tiny_rnng(seed=0, **sizes):
    torch.manual_seed(seed)
    sizes = {"width": 5, "layers": 2, "q_width": 3, "dropout": 0.0, "init_range": 0.8} | sizes
    return BinaryRNNG(sizes.pop("vocabulary_size", 11), **sizes).double()


def step_by_step(generator, words, actions, tops=None):
    """Return (log p words, log p actions) of the actions, with a list for a stack.

    A word may be a tuple of pieces. `tops` gets the vector and the state after each action.
    """
    table = generator.embedding.weight
    zero = torch.zeros_like(table[0])

    def push(g, c):
        below = stack[-1][2] if stack else [(zero, zero)] * len(generator.stack)
        state, x = [], g
        for layer, (h, m) in zip(generator.stack, below, strict=True):
            i, o, u, f = (x @ layer.first + h @ layer.second + layer.bias).chunk(4)
            m = f.sigmoid() * m + i.sigmoid() * u.tanh()
            x = o.sigmoid() * m.tanh()
            state.append((x, m))
        stack.append((g, c, state))

    def reduce():
        right, left, tree = stack.pop(), stack.pop(), generator.tree
        i, o, u, fl, fr = (left[0] @ tree.first + right[0] @ tree.second + tree.bias).chunk(5)
        c = fl.sigmoid() * left[1] + fr.sigmoid() * right[1] + i.sigmoid() * u.tanh()
        push(o.sigmoid() * c.tanh(), c)

    stack, remaining = [], iter(words)
    log_p_words = log_p_actions = zero.sum()
    push(table[START], zero)
    for action in actions:
        h = stack[-1][2][-1][0]
        if len(stack) > 2:
            logit = generator.action(h)[0]
            log_p_actions = log_p_actions + F.logsigmoid(logit if action == "R" else -logit)
        if action == "S":
            word = next(remaining)
            for number, piece in enumerate(word if isinstance(word, tuple) else [word]):
                logits = table @ stack[-1][2][-1][0] + generator.word_bias
                log_p_words = log_p_words + logits.log_softmax(0)[piece]
                push(table[piece], zero)
                if number:
                    reduce()
        else:
            reduce()
        if tops is not None:
            tops.append((stack[-1][0], stack[-1][2][-1][0]))
    return log_p_words, log_p_actions


def with_end(generator, words, actions):
    return step_by_step(generator, [*words, END], actions + "SR")


def exact_log_p(generator, words, end=True):
    score = with_end if end else step_by_step
    joints = [sum(score(generator, words, tree)) for tree in all_trees(len(words))]
    return torch.stack(joints).logsumexp(0).item()


def prefixes(count):
    """Every string of actions that stops at the SHIFT of word number `count`."""
    if count == 1:
        return ["S"]
    return [p + "R" * n + "S" for p in prefixes(count - 1) for n in range(count - 1 - p.count("R"))]
