from tests.training.conftest import launch

__all__ = ["launch"]
