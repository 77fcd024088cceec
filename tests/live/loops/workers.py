import math
import sys
import time

import kit
import torch


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * 14

    def __getitem__(self, index):
        noise = torch.randn(8)
        assert not torch.autograd.profiler._is_profiler_enabled and (index < 16 * 4 or sys.gettrace() is None)
        time.sleep(0.010)  # <- slow
        return noise * math.cos(index)


if __name__ == "__main__":
    model = kit.Model()
    optimizer = kit.sgd(model)
    for _ in range(3):  # So that the workers start during the window.
        kit.update(optimizer, model(torch.randn(16, 8)).mean())
    for x in torch.utils.data.DataLoader(Samples(), 16, num_workers=1, multiprocessing_context=sys.argv[1]):
        kit.update(optimizer, model(x).mean())
    kit.show(model)
