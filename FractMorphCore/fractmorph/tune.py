T = {}


def t(k, d):
    return T.get(k, d)
