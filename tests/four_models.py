"""Four models in ordinary PyTorch. tests/test_four_models.py also runs them with only the import changed."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F


class SelfAttention(nn.Module):
    def __init__(self, width, heads, context, fused):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.heads, self.fused, self.dropout = heads, fused, nn.Dropout(0.0)
        self.register_buffer("mask", torch.tril(torch.ones(context, context)).view(1, 1, context, context))

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (part.view(B, T, self.heads, -1).transpose(1, 2) for part in self.qkv(x).split(C, dim=2))
        if self.fused:
            y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            scores = scores.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf"))
            y = self.dropout(F.softmax(scores, dim=-1)) @ v
        return self.out(y.transpose(1, 2).contiguous().view(B, T, C))


class GPT(nn.Module):
    def __init__(self, words=11, width=16, context=8):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(context, width)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    "attend": nn.Sequential(nn.LayerNorm(width), SelfAttention(width, 2, context, fused)),
                    "mix": nn.Sequential(
                        nn.LayerNorm(width, bias=False),
                        nn.Linear(width, 2 * width),
                        nn.GELU(approximate="tanh"),
                        nn.Linear(2 * width, width),
                    ),
                }
            )
            for fused in (False, True)
        )
        self.head = nn.Linear(width, words, bias=False)
        self.head.weight = self.words.weight
        self.apply(self.initialise)

    @staticmethod
    def initialise(module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.2)

    def forward(self, ids):
        x = self.words(ids) + self.positions(torch.arange(ids.size(1), dtype=torch.long, device=ids.device))
        for block in self.blocks:
            x = x + block.attend(x)
            x = x + block.mix(x)
        return self.head(x)

    def loss(self, logits, ids):
        return F.cross_entropy(
            logits[:, :-1].reshape(-1, logits.size(-1)), ids[:, 1:].flatten(), ignore_index=0
        )

    @staticmethod
    def inputs(rng):
        return [rng.integers(11, size=(3, 7))]


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.norm2 = nn.Conv2d(after, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)
        self.relu, self.shortcut = nn.ReLU(inplace=True), nn.Identity()
        if stride > 1:
            self.shortcut = nn.Sequential(
                nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
            )

    def forward(self, x):
        out = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        out += self.shortcut(x)
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 4, kernel_size=7, stride=2, padding=3, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(True),
            nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
        )
        self.stages = nn.Sequential(Residual(4, 4, 1), Residual(4, 8, 2))
        self.pool, self.dropout, self.head = nn.AdaptiveAvgPool2d((1, 1)), nn.Dropout2d(0.0), nn.Linear(8, 5)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(module, nn.BatchNorm2d):
                module.weight.data.fill_(1)

    def forward(self, images, labels):
        return self.head(torch.flatten(self.pool(self.dropout(self.stages(self.stem(images)))), 1))

    def loss(self, logits, images, labels):
        return nn.CrossEntropyLoss(label_smoothing=0.1)(logits, labels)

    @staticmethod
    def inputs(rng):
        return [rng.standard_normal((4, 3, 16, 16), "float32"), rng.integers(5, size=4)]


class Recommender(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.bags = nn.ModuleList([nn.EmbeddingBag(20, width, mode=mode) for mode in ("sum", "mean", "max")])
        self.bottom = nn.Sequential(nn.Linear(3, width), nn.PReLU())
        self.top = nn.Sequential(nn.Linear(width + 6, 8), nn.ReLU(), nn.Linear(8, 1))
        nn.init.orthogonal_(self.bottom[0].weight)

    def forward(self, dense, ids, offsets, clicks):
        x = self.bottom(dense)
        features = torch.stack([x, *[bag(ids, offsets) for bag in self.bags]], dim=1)
        products = torch.bmm(features, torch.transpose(features, 1, 2))
        rows, columns = torch.triu_indices(4, 4, offset=1)
        return self.top(torch.cat([x, products[:, rows, columns]], dim=1)).squeeze(-1)

    def loss(self, logits, dense, ids, offsets, clicks):
        return F.binary_cross_entropy_with_logits(logits, clicks.type(torch.FloatTensor))

    @staticmethod
    def inputs(rng):
        return [rng.standard_normal((4, 3), "float32"), rng.permutation(20)[:9], [0, 4, 4, 5], [1, 0, 0, 1]]


class MessagePassing(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.weight = nn.Parameter(torch.Tensor(5, width))
        self.attention = nn.Parameter(torch.FloatTensor(2 * width, 1))
        self.update, self.head = nn.GRUCell(width, width), nn.Linear(width, 3)
        for weight in (self.weight, self.attention):
            nn.init.xavier_uniform_(weight.data, gain=nn.init.calculate_gain("relu"))

    def forward(self, x, edges, graph):
        loops = torch.arange(x.size(0)).unsqueeze(0).repeat(2, 1)
        source, target = torch.cat([edges, loops], dim=1)
        scale = torch.bincount(target, minlength=len(x)).float().pow(-0.5)
        adjacency = torch.sparse_coo_tensor(
            torch.stack([target, source]), scale[source] * scale[target], (6, 6)
        )
        h = F.elu(torch.spmm(adjacency, torch.mm(x, self.weight)))
        scores = F.leaky_relu(torch.cat([h[source], h.index_select(0, target)], -1) @ self.attention, 0.2)[
            :, 0
        ]
        best = scores.new_zeros(len(x)).scatter_reduce(0, target, scores.detach(), "amax", include_self=False)
        weights = (scores - best[target]).exp()
        weights = weights / torch.zeros(len(x)).scatter_add_(0, target, weights)[target]
        h = self.update(torch.zeros_like(h).index_add_(0, target, weights.unsqueeze(-1) * h[source]), h)
        pooled = h.new_zeros(int(graph.max()) + 1, h.size(1)).index_add(0, graph, h)
        return F.log_softmax(self.head(pooled), dim=1)

    def loss(self, output, *inputs):
        return F.nll_loss(output, torch.LongTensor([2, 0]))

    @staticmethod
    def inputs(rng):
        return [
            rng.standard_normal((6, 5), "float32"),
            [[0, 1, 1, 2, 3], [1, 0, 2, 1, 4]],
            [0, 0, 0, 1, 1, 1],
        ]


def train(model, data):
    """The output and the gradients of one step, and the output after it."""
    inputs = [torch.tensor(values) for values in data]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
    output = model.train()(*inputs)
    optimizer.zero_grad(set_to_none=True)
    model.loss(output, *inputs).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    with torch.no_grad():
        after = model.eval()(*inputs)
    return [
        output,
        after,
        *(parameter.grad for parameter in model.parameters()),
        *model.state_dict().values(),
    ]
