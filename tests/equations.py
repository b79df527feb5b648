"""Each loss and encoder, transcribed directly from its equations, for float64."""

import torch
import torch.nn.functional as F


def contrastive(users, items, tau, gamma, lambda_, positives):
    total = 0
    for b in range(len(users)):
        c = items @ users[b] / (items.norm(dim=1) * users[b].norm())
        f = torch.log(1 + torch.exp(c)) ** gamma * torch.exp(c / tau)
        neg = f[:b].sum() + f[b + 1 :].sum()
        top = f.sort(descending=True).values[:positives].sum()
        total = total - torch.log(f[b] / neg) - lambda_ * torch.log(top / neg)
    return total / len(users)


def bpr(users, items, negatives):
    """`negatives` is (B, N, d)."""
    terms = [
        -torch.log(torch.sigmoid(u @ i - u @ j))
        for u, i, others in zip(users, items, negatives, strict=True)
        for j in others
    ]
    return torch.stack(terms).mean()


def adjacency(pairs):
    r = torch.zeros(pairs.n_users, pairs.n_items, dtype=torch.float64)
    r[pairs.users.copy(), pairs.items.copy()] = 1
    a = torch.zeros(sum(r.shape), sum(r.shape), dtype=torch.float64)
    a[: len(r), len(r) :], a[len(r) :, : len(r)] = r, r.T
    return a


def mf(a, weights):
    return weights["table"]


def lightgcn(a, weights):
    scale = torch.diag(torch.where(a.sum(1) > 0, a.sum(1) ** -0.5, 0))
    return sum(
        alpha * torch.linalg.matrix_power(scale @ a @ scale, k) @ weights["table"]
        for k, alpha in enumerate(weights["alpha"])
    )


def lrgccf(a, weights, layers=3):
    degree = a.sum(1) + 1
    depths = [weights["table"]]
    for _ in range(layers):
        e = depths[-1]
        depths.append(e / degree[:, None] + (a / (degree[:, None] * degree).sqrt()) @ e)
    return torch.cat(depths, dim=1)


def ngcf(a, weights, layers=3, keep_lengths=False):
    eye = torch.eye(len(a), dtype=a.dtype)
    inverse = torch.linalg.inv(torch.diag(a.sum(1)) + eye)
    operator = inverse.sqrt() @ (a + eye) @ inverse.sqrt() if keep_lengths else inverse @ (a + eye)
    e = weights["table"]
    depths = [e]
    for k in range(layers):

        def branch(name, x, k=k):
            prefix = f"layers.{k}.{name}"
            return F.leaky_relu(x @ weights[f"{prefix}.weight"].T + weights[f"{prefix}.bias"], 0.2)

        n = operator @ e
        e = branch("of_sum", n) + branch("of_product", n * e)
        depths.append(e if keep_lengths else e / e.norm(dim=1, keepdim=True))
    return torch.cat(depths, dim=1)


def relative_error(ours, exact):
    return float((ours.detach().double().cpu() - exact.detach()).norm() / exact.detach().norm())
