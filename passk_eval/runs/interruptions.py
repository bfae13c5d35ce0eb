from passk_eval.runs.ledger import Interruptions

__all__ = ["Interruptions"]
