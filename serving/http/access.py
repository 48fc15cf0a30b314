"""The roles that routes need, and the node's readiness."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from ...core.records import Role, Token
from .tokens import may


def _needs(role: Role) -> Any:
    async def token_of(request: Request) -> Token:
        if not may(token := request.state.token, role):
            raise HTTPException(403, f"This needs the role {role}, and {token.name} has {token.role}. Ask an admin.")
        return token

    return Depends(token_of)


Viewer = Annotated[Token, _needs("viewer")]
Operator = Annotated[Token, _needs("operator")]
Admin = Annotated[Token, _needs("admin")]
