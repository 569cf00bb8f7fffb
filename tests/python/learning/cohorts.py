"""Steps a process through cohorts that change."""


def run_cohorts(process, clients, cohorts, state=None):
    """The last state and every client's, after a round for each list of the clients' indices."""
    state = state or process.initialize()
    kept = process.initial_client_state and [process.initial_client_state()] * len(clients)
    for cohort in cohorts:
        own = [[kept[index] for index in cohort]] if kept else []
        output = process.next(state, [clients[index] for index in cohort], *own)
        state = output.state
        for place, index in enumerate(cohort if kept else []):
            kept[index] = output.client_state[place]
    return state, kept
