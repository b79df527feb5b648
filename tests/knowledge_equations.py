"""Each knowledge-graph model, transcribed directly from its equations, one row at a time.

A function takes the model only to read its settings and what it sampled. It returns the rows'
scores and the model's own loss term, from the float64 weights `w`.
"""

import itertools
import math

import torch
import torch.nn.functional as F


def mean(values):
    return torch.stack(list(values)).mean(0)


def unit(x):
    return x / x.norm()


def affine(w, name, x):
    return w[f"{name}.weight"] @ x + w[f"{name}.bias"]


def softmax_sum(logits, vectors):
    return torch.stack(logits).softmax(0) @ torch.stack(vectors)


def layers_of(model, sets, row):
    """Lists of (head, relation, tail)."""
    columns = sets.heads[row], model.keys.relations[sets.keys[row]], sets.tails[row]
    return torch.stack(columns, dim=-1).tolist()


def attended(w, layer, network):
    logits = [network(torch.cat([w["entities"][h], w["relations"][r]])) for h, r, _ in layer]
    return softmax_sum(logits, [w["entities"][t] for _, _, t in layer])


def kgic(model, w, data, rows, batch):
    c, e = model.config, w["entities"]

    def graph(node, which):
        layers = layers_of(model, model.graphs[which], node)
        own = node >= model.n_users and not (which and c.item_start == "heads")
        start = e[node - model.n_users] if own else mean(e[h] for h, _, _ in layers[0])

        def network(x):
            return torch.sigmoid(w["output"] @ torch.sigmoid(w["hidden"] @ x))

        return [start, *(attended(w, layer, network) for layer in layers)]

    def exp_s(a, b):
        return torch.exp(unit(a) @ unit(b) / c.tau)

    users = batch.users.tolist()
    items = [model.n_users + i for i in batch.items.tolist() + batch.negatives.flatten().tolist()]
    graphs = {n: [graph(n, g) for g in range(len(model.graphs))] for n in {*users, *items}}
    kept, intra, inter = range(c.depth + 1), 0, 0
    for side in (users, items):
        for node in side:
            for g in graphs[node]:
                terms = [exp_s(g[0], layer) for layer in g[1:]]
                intra = intra - torch.log(sum(terms[: c.depth]) / sum(terms))
            for k in kept if c.non_local_size and c.inter != "off" else ():
                local, rivals = graphs[node][0][k], side if c.inter == "batch" else [node]
                below = sum(exp_s(local, graphs[rival][1][j]) for rival in rivals for j in kept)
                inter = inter - torch.log(exp_s(local, graphs[node][1][k]) / below)
    vector = {n: torch.cat([g[k] for g in gs for k in kept]) for n, gs in graphs.items()}
    scores = [vector[u] @ vector[model.n_users + i] for u, i, _ in rows]
    return scores, c.lambda1 * (c.alpha * intra + inter)


def ckan(model, w, data, rows, batch):
    def network(x):
        return torch.sigmoid(w["output"][0] @ (w["second"] @ (w["first"] @ x).relu()).relu())

    def score(u, i):
        of_user, of_item = (
            layers_of(model, model.user_sets, u),
            layers_of(model, model.item_sets, i),
        )
        total = mean(w["entities"][h] for h, _, _ in of_user[0]) @ w["entities"][i]
        pairs = zip(of_user, of_item, strict=True)
        return total + sum(attended(w, a, network) @ attended(w, b, network) for a, b in pairs)

    return [score(u, i) for u, i, _ in rows], 0


def ripplenet(model, w, data, rows, batch):
    e, matrices, c = w["entities"], w["relations"], model.config
    scores, reward, penalty = [], 0, 0
    for u, i, _ in rows:
        v, responses = e[i], 0
        for hop in layers_of(model, model.sets, u):
            o = softmax_sum([v @ matrices[r] @ e[h] for h, r, _ in hop], [e[t] for _, _, t in hop])
            v, responses = (v + o) @ w["transform"], responses + o
            reward = reward + mean(torch.sigmoid(e[h] @ matrices[r] @ e[t]) for h, r, t in hop)
            penalty = penalty + sum(
                e[h] @ e[h] + e[t] @ e[t] + (matrices[r] ** 2).sum() for h, r, t in hop
            )
        scores.append(v @ responses)
    return scores, c.triple_l2 * penalty - c.triple_weight * reward / len(rows)


def children(model, node):
    return list(
        zip(model.graph.entities[node].tolist(), model.graph.relations[node].tolist(), strict=True)
    )


def kgcn(model, w, data, rows, batch):
    c = model.config

    def gathered(u, node, value):
        logits = [w["users"][u] @ w["relations"][r] / c.dim for _, r in children(model, node)]
        return (
            softmax_sum(logits, [value(child) for child, _ in children(model, node)]) / c.neighbours
        )

    def state(u, node, rounds):
        if rounds == 0:
            return w["entities"][node]
        message = gathered(u, node, lambda child: state(u, child, rounds - 1))
        x = affine(w, f"maps.{rounds - 1}", state(u, node, rounds - 1) + message)
        return x.tanh() if rounds == c.hops else x.relu()

    def label(u, i, node, rounds):
        for part, value in [(data.interactions, 1.0), (data.negatives, 0.0)]:
            if node != i and ((part.users == u) & (part.items == node)).any():
                return torch.tensor(value, dtype=torch.float64)
        if rounds == 0:
            return torch.tensor(0.5, dtype=torch.float64)
        return gathered(u, node, lambda child: label(u, i, child, rounds - 1))

    guesses = [(torch.sigmoid(label(u, i, i, c.hops)), y) for u, i, y in rows]
    smoothness = mean(-torch.log(p if y else 1 - p) for p, y in guesses)
    scores = [w["users"][u] @ state(u, i, c.hops) for u, i, _ in rows]
    return scores, getattr(c, "smoothness", 0) * smoothness


def transr(w, table, triples, scale=lambda x: x):
    """The ranking term, and the mean squared norm of the vectors in it."""
    terms, norms = [], []
    for h, r, t, false in triples.T.tolist():
        head, true, wrong = (scale(table[x] @ w["transr.matrices"][r]) for x in (h, t, false))
        shift = scale(w["transr.relations"][r])
        terms.append(
            F.softplus((head + shift - true).norm() ** 2 - (head + shift - wrong).norm() ** 2)
        )
        norms.append(sum(x @ x for x in (head, shift, true, wrong)))
    return mean(terms), mean(norms)


def cke(model, w, data, rows, batch):
    scores = [w["users"][u] @ (w["offsets"][i] + w["entities"][i]) for u, i, _ in rows]
    return scores, transr(w, w["entities"], model.draw_triples(batch), unit)[0]


def with_inverses(triples, n_relations):
    return [*triples, *((t, r + n_relations, h) for h, r, t in triples)]


def kgat(model, w, data, rows, batch):
    shift, pairs, n = model.n_users, data.interactions, data.graph.n_relations
    edges = [(h + shift, r, t + shift) for h, r, t in data.graph.triples.tolist()]
    edges += [
        (u, n, i + shift) for u, i in zip(pairs.users.tolist(), pairs.items.tolist(), strict=True)
    ]
    edges, e = with_inverses(edges, n + 1), w["table"]
    attention = torch.zeros(len(e), len(e), dtype=e.dtype)
    for head in {h for h, _, _ in edges}:
        own, m = [(r, t) for h, r, t in edges if h == head], w["transr.matrices"]
        logits = [
            (e[t] @ m[r]) @ torch.tanh(e[head] @ m[r] + w["transr.relations"][r]) for r, t in own
        ]
        shares = torch.stack(logits).softmax(0).detach()
        for (r, t), share in zip(own, shares, strict=True):
            attention[head, t] += share if model.started else 1 / [q for q, _ in own].count(r)
    depths = [e]
    for k in range(model.config.layers):
        e = torch.stack(
            [
                F.leaky_relu(affine(w, f"layers.{k}.of_sum", x + n), 0.2)
                + F.leaky_relu(affine(w, f"layers.{k}.of_product", x * n), 0.2)
                for x, n in zip(e, attention @ e, strict=True)
            ]
        )
        depths.append(e / e.norm(dim=1, keepdim=True))
    final = torch.cat(depths, dim=1)
    return [final[u] @ final[shift + i] for u, i, _ in rows], 0


def kgin(model, w, data, rows, batch):
    edges = with_inverses(data.graph.triples.tolist(), data.graph.n_relations)
    intents = [logits.softmax(0) @ w["relations"] for logits in w["intent_logits"]]
    pairs, users, entities = data.interactions, w["users"], w["entities"]
    final_users, final_entities = users, entities

    def direction(vectors, gate=1):
        return unit(mean(vectors) * gate) if vectors else 0 * users[0]

    for _ in range(model.config.layers):
        new_users = [
            direction(
                [entities[i] for i in pairs.items[pairs.users == u]],
                1 + softmax_sum([user @ key for key in w["intent_keys"]], intents),
            )
            for u, user in enumerate(users)
        ]
        new_entities = [
            direction([w["relations"][r] * entities[t] for h, r, t in edges if h == head])
            for head in range(len(entities))
        ]
        users, entities = torch.stack(new_users), torch.stack(new_entities)
        final_users, final_entities = final_users + users, final_entities + entities

    def centred(x):
        a = torch.sqrt((x[:, None] - x) ** 2 + 1e-8)
        return a - a.mean(0) - a.mean(1)[:, None] + a.mean()

    def dcov(x, y):
        return torch.sqrt(((centred(x) * centred(y)).sum() / len(x) ** 2).clamp(min=0) + 1e-8)

    both = itertools.combinations(w["intent_logits"], 2)
    dcor = sum(dcov(x, y) / torch.sqrt(dcov(x, x) * dcov(y, y) + 1e-8) for x, y in both)
    return [
        final_users[u] @ final_entities[i] for u, i, _ in rows
    ], model.config.independence * dcor


def cg_kgr(model, w, data, rows, batch):
    c, e, p = model.config, w["entities"], w["users"]
    width = c.dim // c.heads

    def attend(queries, neighbours):
        slices = [slice(start, start + width) for start in range(0, c.dim, width)]
        pairs = list(zip(queries, neighbours, strict=True))
        return torch.cat(
            [
                softmax_sum(
                    [q[s] @ x[s] / math.sqrt(width) for q, x in pairs], [x[s] for _, x in pairs]
                )
                for s in slices
            ]
        )

    def combine(name, x, *messages):
        joined = {
            "concat": torch.cat([x, *messages]),
            "sum": x + sum(messages),
            "messages": sum(messages),
        }
        return affine(w, name, joined[c.combine])

    def score(u, i):
        queries = [w["interacts"] @ p[u]] * c.neighbours
        user = combine("user_map", p[u], attend(queries, e[model.items_of.ids[u].cpu()])).tanh()
        from_users = attend([w["interacts"] @ e[i]] * c.neighbours, p[model.users_of.ids[i].cpu()])
        from_users = from_users * (i in data.interactions.items)

        def state(node, rounds):
            if rounds == 0:
                return e[node]
            activation = torch.tanh if rounds == c.hops else torch.relu
            item = activation(combine(f"item_maps.{rounds - 1}", e[i], from_users))
            mixed = c.user_share * user + (1 - c.user_share) * item
            guide = torch.maximum(user, item) if c.guidance == "max" else mixed
            x, below = state(node, rounds - 1), children(model, node)
            queries = [w["relations"][r] @ (guide * x) for _, r in below]
            message = attend(queries, [state(child, rounds - 1) for child, _ in below])
            messages = [from_users, message] if rounds == c.hops else [message]
            return activation(combine(f"node_maps.{rounds - 1}", x, *messages))

        return user @ state(i, c.hops)

    return [score(u, i) for u, i, _ in rows], 0


def per(model, w, data, rows, batch):
    def score(u, i):
        of_item = model.item_features[i].view(model.user_features[u].shape)
        features = (model.user_features[u].double() * of_item).sum(1).cpu()
        cosines = model.similarity[u].tolist()
        if model.training:
            return w["theta"][cosines.index(max(cosines))] @ features
        return sum(
            cosine * theta @ features for cosine, theta in zip(cosines, w["theta"], strict=True)
        )

    return [score(u, i) for u, i, _ in rows], 0
