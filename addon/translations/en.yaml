configuration:
  language:
    name: Language
    description: The language to speak. Its model is downloaded at the next start.
  voice:
    name: Default voice
    description: >-
      Speaks when no other voice is chosen. Leave it empty for the language's own voice, or type a
      name from the web page, such as marius or one of your clones.
  model_size:
    name: Model size
    description: >-
      Auto picks the best one that this machine can stream, and keeps one that is already there.
      Choose a smaller one if speech starts late. Tiny, small and medium exist only in English;
      other languages then use standard. Large needs a fast processor.
  speed:
    name: Speed
    description: 1 is normal, 0.9 a little slower and 1.1 a little faster. The pitch stays the same.
  token:
    name: Hugging Face token
    description: Needed only to clone voices. The Documentation tab says how to get one.
  api_key:
    name: API key
    description: >-
      Lets programs such as Open WebUI use the HTTP API, if they send this key. Make up a long one
      with no spaces, and open port 10201 under Network.
  announcements:
    name: Announcements
    description: >-
      Lets automations and the web page speak on your speakers.
  debug:
    name: Detailed log
    description: Logs details, including everything that is spoken.
network:
  10200/tcp: Wyoming, for clients on other machines. It has no password, and Home Assistant does not need it.
  10201/tcp: The HTTP API, for programs on other machines. It answers only once an API key is set.
  10202/tcp: Speakers such as Sonos and Cast fetch announcements here.
