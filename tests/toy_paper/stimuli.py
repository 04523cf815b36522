def rows(params, profile):
    return [{"message": question} for question in params.toy.questions]
