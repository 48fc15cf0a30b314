"""Cases: an operator's search for one person, with their answers, and looking out for that person for a while.

It may import serving.footage, serving.search and core.
"""
