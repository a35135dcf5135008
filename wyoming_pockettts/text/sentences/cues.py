"""Words that hint at where a sentence ends, per language. All are in lower case."""

from types import MappingProxyType


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Written with a capital only at the start of a sentence. After a dot that may belong to an
# abbreviation or an ordinal, one of these settles the matter.
STARTERS = MappingProxyType(
    {
        "en": _words("""
            a after afterwards all also an and another any anything are as at be because before
            both but by can check could currently did do does don each enjoy every everything
            finally first for from good had has have he her here his how however i if in is it
            its just let make maybe meanwhile my next no nobody not note nothing now of on once
            one only or otherwise our please remember shall she should since so some someone
            sorry still take thank thanks that the their then there these they this those though
            to today tomorrow tonight try turn unfortunately until use was we were what when
            where which while who why with would yes yesterday yet you your
            get give go keep put say tell wake"""),
        "de": _words("""
            ab aber aktuell alle allerdings alles als also am an anschließend auch auf aus
            außerdem bei beim bis bitte da dabei dafür daher damit danach danke dann darauf das
            davon davor dazu dein deine dem den denk denn der derzeit deshalb die dies diese
            dieser dieses doch dort draußen drinnen du ein eine einen einer er es falls für
            gestern gib gibt gleich gute guten hast hat heute hier ich ihr ihre im in insgesamt
            ist ja jetzt kann kannst kein keine leider man mein meine mit momentan morgen
            möchten möchtest nach nein nicht nimm noch nun nur ob oder schließlich seit sie sind
            so soll sonst später um und unser unsere vergiss viel vielen vielleicht vom von vor
            wann war warum was weil welche wenn wer wie willst wir wird wo während zudem zuerst
            zuletzt zum zur zurzeit"""),
        "fr": _words("""
            actuellement alors après attention au aucun aucune aujourd avant avec bon bonne c ça
            ce cela ces cet cette comment dans demain depuis donc elle elles en enfin ensuite
            est et hier il ils j je l la le les ma maintenant mais merci mes mon n ne non nous
            on ou oui où par pendant pour pourquoi puis qu quand que quel quelle qui s sa ses si
            sinon son sur ta tes ton tous tout toutes tu un une veuillez veux voici voilà vos
            votre voulez vous"""),
        "es": _words("""
            a actualmente además ahora al antes aquí así ayer con cuando cuándo cómo desde
            después dónde el él ella ellos en entonces es esa ese eso esta está están este esto
            gracias ha hace hay he hoy la las le lo los luego mañana me mi mientras no nos para
            pero por puede puedes que queda quedan quieres qué recuerda se si sin son su sus sí
            también te tiene tienes todas todo todos tu tus tú un una usted y ya yo"""),
        "it": _words("""
            a adesso al alla alle allora anche attualmente c che chi ci come con cosa da domani
            dopo dove e ecco fa gli grazie ha hai ho i ieri il in infine inoltre io l la le lei
            lo lui ma mi nel nella nessun no noi non oggi ogni ora per perché però poi prima
            puoi quando quella quello questa questo quindi ricorda se si sono sì ti tu tutte
            tutti tutto un una uno vuoi è"""),
        "pt": _words("""
            a agora ainda além amanhã antes aqui as assim atualmente até com como depois deseja
            e ela elas ele eles em então essa esse esta este está estão eu faltam faz foi hoje
            há isso isto já lembre mas meu minha na no não nós o obrigada obrigado onde ontem os
            para pode por qual quando que quer se seu sim sua são também tem todas todos tu tudo
            um uma você às é"""),
        "nl": _words("""
            alle alles als bedankt bij binnen buiten daar daarna daarom dan dank dat de denk
            deze die dit dus een en er geen gisteren heb helaas het hier hij hoe ik in is ja je
            jij jouw kan kun maar met mijn momenteel morgen na nee niet nog nu of om ook op
            straks toen tot u uw vanavond vandaag vergeet vervolgens voor waar waarom wanneer
            wat we wie wij wil zal ze zet zij zijn zo"""),
    }
)

# A phrase hardly ever ends in one of these, so a line break after one is only a wrapped line.
LINKS = MappingProxyType(
    {
        "en": _words("""
            a about an and are as at be been but by for from has have if into is its my of or
            our than that the their to until was were when which will with your"""),
        "de": _words("""
            aber als am bei beim beträgt bis das dass dein deine dem den der des die eine einem
            einen einer für hat im ist mein meine mit oder sind und vom von wenn wird zum zur"""),
        "fr": _words("""
            à au aux avec ce cette dans de des du en est et fait la le les ma mais mon ou par
            pour que qui sont sur un une votre"""),
        "es": _words("""
            a al con de del el en es está están hace hay la las los mi o para pero por que son
            su tu un una y"""),
        "it": _words("""
            a al alla alle che con da dal dei del della di e è gli i il in la le lo ma nel nella
            o per sono sul un una uno"""),
        "pt": _words("""
            a à ao as às com da das de do dos e é em está estão mas na no o os ou para pela pelo
            por que são um uma"""),
        "nl": _words("""
            als bij dat de die een en het is maar met mijn naar of om tot van wordt zijn"""),
    }
)

# German writes ordinals with a dot. One follows these words...
BEFORE_GERMAN_ORDINAL = _words("""
    als am ans beim das dein deine deinem deinen deiner dem den der des die diesem diesen ein
    eine einem einen einer euer eure ihr ihre ihrem ihren ihrer im ins jede jedem jeden jeder
    jedes mein meine meinem meinen meiner sein seine seinem seinen seiner unser unsere unserem
    unseren unserer vom zum zur""")
# ...or comes before these.
AFTER_GERMAN_ORDINAL = _words("""
    januar jänner februar märz april mai juni juli august september oktober november dezember
    jan feb mär mrz apr jun jul aug sep sept okt nov dez advent auflage bundesliga etage
    geburtstag geschoss halbjahr halbzeit hochzeitstag jahrestag jahrhundert jahrhunderts
    jubiläum kalenderwoche kapitel klasse kw liga mal obergeschoss og platz quartal rang reihe
    runde semester spieltag staffel stock stockwerk tag ug untergeschoss versuch
    weihnachtsfeiertag weihnachtstag weltkrieg woche fc ffc fsv""")

# Ordinary words, unless a number follows: "No. 5", but "No. Thanks."
BEFORE_NUMBER = _words("no. nos. nr. n. art. fig. p. pp. vol. tel.")

# After one of these, [1] is a key or a choice, and no citation mark.
BEFORE_KEY = _words("""
    press tap select choose pick say option button key item step number index drücke wähle taste
    schritt nummer appuie appuyez touche choisis étape pulsa presiona elige opción tecla paso premi
    scegli opzione tasto passo pressione aperte escolha opção druk kies optie toets stap dial""")

# What a check mark and a cross mean when they are all that a table's cell holds.
YES_AND_NO = MappingProxyType(
    {
        "en": ("yes", "no"),
        "de": ("ja", "nein"),
        "fr": ("oui", "non"),
        "es": ("sí", "no"),
        "it": ("sì", "no"),
        "pt": ("sim", "não"),
        "nl": ("ja", "nee"),
    }
)
