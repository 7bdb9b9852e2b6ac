"""`into=`: a decode that fills live objects, so that all who hold them see the loaded state.

`pairs` finds the live object for each saved one. `keeping` readies it to be filled.
"""
