"""What a store does. One method is one transaction, and a failure is a `StoreError`.

Times are seconds since 1970. `tests/stores/` holds the contract that every store passes.
"""
