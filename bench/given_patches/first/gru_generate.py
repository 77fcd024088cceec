"""Continue a list of prompts greedily with a recurrent language model, without any training."""

import argparse

import torch
from torch import nn

VOCAB, WIDTH = 1000, 128


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH)
        self.rnn = nn.GRU(WIDTH, WIDTH, num_layers=2, batch_first=True)
        self.out = nn.Linear(WIDTH, VOCAB)
        nn.init.normal_(self.out.weight, std=0.8)

    def forward(self, tokens, state=None):
        hidden, state = self.rnn(self.embed(tokens), state)
        return self.out(hidden)[:, -1], state


def generate(model, prompt, length):
    tokens, score = list(prompt), 0.0
    for _ in range(length):
        logits, _ = model(torch.tensor([tokens]))
        logp = logits[0].log_softmax(-1)
        for token in set(tokens):
            logp = logp.index_fill(0, torch.tensor([token]), -1e9)
        best = logp.argmax().item()
        score += logp[best].item()
        tokens.append(best)
    return tokens[len(prompt) :], score / length


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=32)
    parser.add_argument("--length", type=int, default=24)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(11)
    model = Writer().eval()
    prompts = torch.randint(VOCAB, (args.prompts, 16)).tolist()
    results = []
    for prompt in prompts:
        results.append(generate(model, prompt, args.length))
    for number, (tokens, score) in enumerate(results):
        print(f"prompt {number} score {score:.3f} tokens {' '.join(map(str, tokens))}")
    print(f"mean log probability {sum(score for _, score in results) / len(results):.4f}")


if __name__ == "__main__":
    main()
