"""One API request: who asks, what the path names, and GitHub's rules for lists."""

from functools import cached_property

from tests.standins.github import shapes
from tests.standins.github.conversations import Pull


class Refusal(Exception):
    def __init__(self, status, message, errors=None, headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"message": message} | ({"errors": errors} if errors else {})


def invalid(message):
    error = {"resource": "PullRequest", "code": "custom", "message": message}
    return Refusal(422, "Validation Failed", [error])


def can_see(token, repo):
    in_scope = token.repositories is None or repo.name.split("/")[1] in token.repositories
    return not repo.private or (in_scope and repo.permission(token.account.login) != "none")


class Ask:
    def __init__(self, hub, request, token, body):
        self.hub, self.request, self.token, self.body = hub, request, token, body or {}
        self.path, self.query = request.path_params, dict(request.query_params)
        self.login = token.account.login
        self.headers = {}

    def found(self, thing):
        if not thing:
            raise Refusal(404, "Not Found")
        return thing

    def by_id(self, items, parameter):
        return self.found(next((i for i in items if i.id == int(self.path[parameter])), None))

    @cached_property
    def repo(self):
        repo = self.found(self.hub.repos.get("{owner}/{repo}".format(**self.path).lower()))
        self.found(can_see(self.token, repo))
        return repo

    @cached_property
    def issue(self):
        number = self.path.get("issue_number") or self.path["pull_number"]
        issue = self.found(self.repo.issues.get(int(number)))
        if issue.deleted:
            raise Refusal(410, "This issue was deleted")
        return issue

    @property
    def pull(self):
        self.found(isinstance(self.issue, Pull))
        return self.issue

    @property
    def may_write(self):
        return self.repo.permission(self.login) in ("write", "admin")

    def require_write_access(self):
        if not self.may_write:
            raise Refusal(403, "Must have push access to this repository.")

    def require_unlocked(self, issue):
        # GitHub lets some collaborators through. This is the strict case.
        if issue.locked:
            raise Refusal(403, "Unable to create comment because issue is locked.")

    def rendered(self, item, shape):
        wants_html = "full+json" in self.request.headers.get("accept", "")
        return shape(item) | (shapes.html(item) if wants_html else {})

    def in_state(self, issues):
        return [
            issue for issue in issues if self.query.get("state", "open") in ("all", issue.state)
        ]

    def select(self, items, default_direction="asc"):
        moment = "updated_at" if self.query.get("sort") == "updated" else "created_at"
        return sorted(
            (item for item in items if item.updated_at >= self.query.get("since", "")),
            key=lambda item: (getattr(item, moment), item.id),
            reverse=self.query.get("direction", default_direction) == "desc",
        )

    def page(self, items, shape):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        if len(items) > size * page:
            following = self.request.url.include_query_params(page=page + 1)
            self.headers["link"] = f'<{following}>; rel="next"'
        return [shape(item) for item in items[size * (page - 1) : size * page]]
