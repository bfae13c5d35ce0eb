from passk_eval.sources.training import dumps_in, without_half_written

__all__ = ["dumps_in", "without_half_written"]
