import re

from torch.cuda import PYTORCH_RELEASES_CODE_CC

from learner.nn.precision import CUDA_INSTALL_ADVICE


def test_each_advised_build_has_kernels_for_the_gpus_that_it_is_advised_for():
    default_build, legacy_build = (
        PYTORCH_RELEASES_CODE_CC[f"{major}.{minor}"]["x86_64"]
        for major, minor in re.findall(r"cu(\d\d)(\d)", CUDA_INSTALL_ADVICE)
    )
    assert {75, 90, 120} <= default_build  # RTX 20, H100, RTX 50
    assert {60, 70} <= legacy_build - default_build  # GTX 10, V100
