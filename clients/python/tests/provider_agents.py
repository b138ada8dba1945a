"""Builds each adapter's turn on the real provider packages, with the SDKs' own retries disabled.

Each agent has the tools `work` and `delegate`. That runs a nested agent on another model, and passes it nothing of the outer run.
"""


async def work() -> str:
    """Does one step."""
    return "done"


def create_bedrock_client(url):
    import boto3
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, defaults_mode="legacy", proxies={})
    credentials = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", config=config, **credentials)


def create_sdk_client(provider, url):
    if provider == "bedrock":
        return create_bedrock_client(url)
    if provider == "google":
        from google.genai import Client

        return Client(api_key="none", vertexai=False, http_options={"base_url": url})
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

    return (AsyncOpenAI if provider == "openai" else AsyncAnthropic)(base_url=url, api_key="none", max_retries=0)


def create_pydantic_ai_model(provider, client, name):
    from pydantic_ai.models import anthropic, bedrock, google, openai
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.bedrock import BedrockProvider
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if provider == "openai":
        return openai.OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client))
    if provider == "anthropic":
        return anthropic.AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client), settings={"max_tokens": 1000})
    if provider == "google":
        return google.GoogleModel(name, provider=GoogleProvider(client=client))
    return bedrock.BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))


def create_pydantic_ai_turn(provider, url):
    from pydantic_ai import Agent
    from pydantic_ai.models.wrapper import WrapperModel

    from goal_sidecar.pydantic_ai import AgentTurn

    client = create_sdk_client(provider, url)

    async def delegate() -> str:
        return (await Agent(WrapperModel(create_pydantic_ai_model(provider, client, "helper-alias")), tools=[work]).run("Help")).output

    return AgentTurn(Agent(WrapperModel(create_pydantic_ai_model(provider, client, "main-alias")), tools=[work, delegate]))


def create_openai_agents_turn(provider, url):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    from goal_sidecar.openai_agents import AgentTurn

    client = create_sdk_client(provider, url)
    helper = Agent("helper", model=OpenAIResponsesModel("helper-alias", client), tools=[function_tool(work)])

    async def delegate() -> str:
        return (await Runner.run(helper, "Help")).final_output

    return AgentTurn(Agent("main", model=OpenAIResponsesModel("main-alias", client), tools=[function_tool(work), function_tool(delegate)]))


def create_langchain_model(provider, url, name, streaming):
    from langchain_anthropic import ChatAnthropic
    from langchain_google_genai import ChatGoogleGenerativeAI
    from langchain_openai import ChatOpenAI

    options = {"model": name, "base_url": url, "api_key": "none", "streaming": streaming}
    if provider == "openai":
        return ChatOpenAI(**options, max_retries=0, use_responses_api=True)
    if provider == "anthropic":
        return ChatAnthropic(**options, max_retries=0, max_tokens=1000)
    # Here max_retries counts the first attempt.
    return ChatGoogleGenerativeAI(**options, max_retries=1, vertexai=False)


def create_langchain_turn(provider, url):
    from langchain.agents import create_agent

    from goal_sidecar.langchain import AgentTurn, GoalTools

    async def delegate() -> str:
        """Asks a helper."""
        helper = create_agent(create_langchain_model(provider, url, "helper-alias", streaming=False), [work])
        return (await helper.ainvoke({"messages": ["Help"]}))["messages"][-1].text

    # ChatGoogleGenerativeAI names the model only in a stream's last chunk, so an interrupted call is charged to the requested one.
    model = create_langchain_model(provider, url, "gemini-2.5-flash" if provider == "google" else "main-alias", streaming=True)
    return AgentTurn(create_agent(model, [work, delegate], middleware=[GoalTools()]))
