"""torch's thread count. It is apart from `cores`, whose importers must not depend on torch."""


def limit_torch_threads(max_thread_count: int) -> None:
    """Lower the number of threads inside each torch operation of this process."""
    import torch  # `invert` imports this module, and usually runs without torch

    torch.set_num_threads(min(torch.get_num_threads(), max_thread_count))
