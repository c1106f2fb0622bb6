"""Times full-batch Adam steps of tanh networks on the Morse curve in PyTorch, for compare_with_torch_mlp.py.

Each line of standard input asks for a measurement as JSON (widths, points, precision, steps), and is answered by one.
A step is forward, mean squared error, backward and fused Adam; on a GPU it is replayed as one CUDA graph.
"""

import json
import sys
import time
from collections.abc import Callable

import torch

DEVICE = sys.argv[1]
ON_GPU = DEVICE == "cuda"


def make_step(widths: list[int], points: int, precision: str) -> Callable[[], None]:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    dtype = torch.float64 if precision == "double" else torch.float32
    r = torch.linspace(0.5, 2.0, points, dtype=dtype, device=DEVICE)[:, None]
    x, y = (r - 1.25) / 1.5, (1 - torch.exp(1 - r)) ** 2
    y = (y - y.mean()) / y.std()
    layers = []
    for fan_in, fan_out in zip(widths, widths[1:]):
        layers += [torch.nn.Linear(fan_in, fan_out), torch.nn.Tanh()]
    net = torch.nn.Sequential(*layers[:-1]).to(DEVICE, dtype)
    adam = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True, capturable=ON_GPU)

    def step() -> None:
        adam.zero_grad(set_to_none=True)
        torch.nn.functional.mse_loss(net(x), y).backward()
        adam.step()

    return step


def seconds_for(step: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(widths: list[int], points: int, precision: str, steps: int) -> float:
    step = make_step(widths, points, precision)
    if not ON_GPU:
        seconds_for(step, 1 + steps // 5)
        return seconds_for(step, steps) / steps
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        seconds_for(step, 50)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    seconds_for(graph.replay, 10)
    return seconds_for(graph.replay, steps) / steps


def main() -> None:
    where = torch.cuda.get_device_name() if ON_GPU else f"{torch.get_num_threads()} threads"
    for line in sys.stdin:
        answer = {"seconds_per_step": measure(**json.loads(line)), "setup": f"PyTorch {torch.__version__} on {where}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
